#include "server/extensions/library/library.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/library/markdown_file.hpp"
#include "workspace/disk/content.hpp"

namespace lockstep::extensions {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view skillFileName = "SKILL.md";
constexpr size_t maxLibraryFileBytes = size_t{256} << 10;
constexpr size_t maxEntriesPerKind = 200;
constexpr size_t mostEntriesSeen = 2000;

std::vector<Path> sortedEntries(const Path& folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; at != end && entries.size() < mostEntriesSeen;
       at.increment(error)) {
    entries.push_back(at->path());
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

void requireNotSensitive(const workspace::RootedPath& path, const ReadAccess& access) {
  if (!access.sensitive.covers(path.relative)) return;
  throw Failure(Fault::sensitivePath,
                fmt::format("{} may hold secrets, so it is not read.", path.name));
}

std::string readTextAt(const workspace::RootedPath& path) {
  std::error_code error;
  if (fs::file_size(path.absolute(), error) > maxLibraryFileBytes && !error) {
    throw Failure(Fault::tooLarge, fmt::format("{} is over 256 KiB.", path.name));
  }
  const workspace::DiskFile file = workspace::readDisk(path);
  if (!file.content) throw Failure(Fault::notFound, fmt::format("There is no {}.", path.name));
  if (file.content->bytes().find('\0') != std::string::npos) {
    throw Failure(Fault::unsupported, fmt::format("{} is not UTF-8 text.", path.name));
  }
  return toValidUtf8(file.content->bytes());
}

std::string readLibraryFile(const Path& file, bool inProject, const ReadAccess& access) {
  if (inProject) {
    const workspace::RootedPath path = access.roots.resolve(file.native());
    requireNotSensitive(path, access);
    return readTextAt(path);
  }
  // The user's own files are often links into a folder of dotfiles.
  const Path real = workspace::realPath(file);
  return readTextAt({real.parent_path(), real.filename(), file.filename()});
}

void requireUsableName(const std::string& name) {
  if (!name.empty() && name.size() <= 64 && identifierFrom(name) == name) return;
  throw Failure(Fault::invalidArguments, "A name takes 1 to 64 letters, digits, `-` and `_`.");
}

template <typename Entry>
void addUnlessKnown(std::vector<Entry>& entries, Entry entry) {
  requireUsableName(entry.name);
  const auto same = [&](const Entry& other) { return other.name == entry.name; };
  if (std::any_of(entries.begin(), entries.end(), same)) return;
  if (entries.size() == maxEntriesPerKind) {
    throw Failure(Fault::tooLarge,
                  fmt::format("There are over {} of its kind.", maxEntriesPerKind));
  }
  entries.push_back(std::move(entry));
}

Skill skillIn(const Path& folder, const LibraryFolder& source, const ReadAccess& access) {
  MarkdownFile markdown =
      MarkdownFile::parse(readLibraryFile(folder / skillFileName, source.inProject, access));
  const std::string& name = markdown.fields["name"];
  Skill skill{name.empty() ? folder.filename().string() : name,
              plainLine(markdown.fields["description"], 1024), workspace::realPath(folder),
              source.inProject};
  if (skill.description.empty()) {
    throw Failure(Fault::invalidArguments,
                  "Its SKILL.md needs a `description` in its front matter.");
  }
  return skill;
}

PromptTemplate promptIn(const Path& file, const LibraryFolder& source, const ReadAccess& access) {
  MarkdownFile markdown = MarkdownFile::parse(readLibraryFile(file, source.inProject, access));
  if (markdown.body.empty()) throw Failure(Fault::invalidArguments, "It is empty.");
  const std::string& description = markdown.fields["description"];
  return {file.stem(),
          plainLine(description.empty() ? firstLine(markdown.body, 80) : description, 200),
          std::move(markdown.body)};
}

}  // namespace

bool hasSkillsOrPrompts(const LibraryFolder& source) {
  return ::access((source.path / "skills").c_str(), F_OK) == 0 ||
         ::access((source.path / "prompts").c_str(), F_OK) == 0;
}

Library Library::read(const std::vector<LibraryFolder>& libraryFolders, const ReadAccess& access) {
  constexpr size_t mostWarnings = 8;
  Library library;
  const auto attempt = [&](const Path& path, const auto& add) {
    try {
      add();
    } catch (const Failure& failure) {
      if (library.warnings.size() == mostWarnings) return;
      library.warnings.push_back(
          plainLine(fmt::format("{} is left out. {}", path.string(), failure.what()), 1000));
    }
  };
  for (const LibraryFolder& source : libraryFolders) {
    for (const Path& folder : sortedEntries(source.path / "skills")) {
      if (::access((folder / skillFileName).c_str(), F_OK) != 0) continue;
      attempt(folder, [&] { addUnlessKnown(library.skills, skillIn(folder, source, access)); });
    }
    for (const Path& file : sortedEntries(source.path / "prompts")) {
      if (file.extension() != ".md") continue;
      attempt(file, [&] { addUnlessKnown(library.prompts, promptIn(file, source, access)); });
    }
  }
  return library;
}

std::string Library::skillListing() const {
  if (skills.empty()) return {};
  std::string text =
      "Skills hold instructions for particular tasks. When one fits the task, read it with "
      "read_skill before you start.";
  for (const Skill& skill : skills)
    text += fmt::format("\n- {}: {}", skill.name, skill.description);
  return text;
}

std::string readSkillFile(const Skill& skill, const std::string& relative,
                          const ReadAccess& access) {
  if (relative == skillFileName)
    return readLibraryFile(skill.folder / relative, skill.inProject, access);
  const Path real = workspace::realPath(skill.folder / relative);
  if (!isWithin(real, skill.folder) || relative.find('\0') != std::string::npos) {
    throw Failure(
        Fault::outsideWorkspace,
        fmt::format("`path` must name a file in the folder of the skill {}.", skill.name));
  }
  if (skill.inProject) return readLibraryFile(real, true, access);
  const workspace::RootedPath path{skill.folder, real.lexically_relative(skill.folder), relative};
  requireNotSensitive(path, access);
  return readTextAt(path);
}

std::vector<std::string> listSkillFiles(const Skill& skill, const ReadAccess& access) {
  constexpr size_t mostListed = 100;
  std::vector<std::string> files;
  if (skill.inProject && !access.roots.locate(skill.folder)) return files;
  std::error_code error;
  size_t seen = 0;
  for (fs::recursive_directory_iterator at(skill.folder, error), end;
       at != end && files.size() < mostListed && ++seen < mostEntriesSeen; at.increment(error)) {
    const std::string name = at->path().lexically_relative(skill.folder);
    if (at->path().filename().native().starts_with('.') || access.sensitive.covers(name)) {
      at.disable_recursion_pending();
    } else if (at->is_regular_file(error) && name != skillFileName) {
      files.push_back(name);
    }
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace lockstep::extensions
