#include "server/tools/patch_request.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/paths/spelling.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::tools {
namespace {

using workspace::FilePatch;

constexpr size_t shortestDigest = 12;
constexpr size_t wholeDigest = 64;
constexpr size_t mostPatchedFiles = 10'000;
constexpr size_t mostEditsOfFile = 1000;

void requireCreatable(const workspace::RootedPath& path) {
  if (tree::depthOf(path.relative) <= tree::deepestFolder) return;
  throw Failure(
      Fault::invalidArguments,
      fmt::format("A path may be {} folders deep. Use a shorter one.", tree::deepestFolder));
}

FilePatch decodeFilePatch(const JsonReader& entry) {
  FilePatch patch{.path = entry["path"].text(), .moveTo = entry["moveTo"].optionalText()};
  if (patch.moveTo && patch.moveTo->empty()) patch.moveTo.reset();
  std::vector<workspace::Replacement> replacements;
  for (const JsonReader& edit : entry["edits"].optionalItems()) {
    replacements.push_back({edit["old"].text(), edit["new"].text(), edit["all"].booleanOr(false)});
  }
  if (replacements.size() > mostEditsOfFile) {
    throw Failure(Fault::tooLarge,
                  fmt::format("A file may have {} edits in one patch. Split it, or use `content`.",
                              mostEditsOfFile));
  }
  const bool deletes = entry["delete"].booleanOr(false);
  const int kinds =
      (replacements.empty() ? 0 : 1) + (entry["content"].present() ? 1 : 0) + (deletes ? 1 : 0);
  if (kinds > 1 || (kinds == 0 && !patch.moveTo) || (deletes && patch.moveTo)) {
    entry.reject("needs exactly one of `edits`, `content` and `delete`, or `moveTo` alone");
  }
  if (deletes) {
    patch.change = FilePatch::Delete();
  } else if (entry["content"].present()) {
    patch.change = FilePatch::Whole{entry["content"].text()};
  } else if (!replacements.empty()) {
    patch.change = std::move(replacements);
  }
  return patch;
}

}  // namespace

std::vector<std::string> pathsInPatch(const Json& arguments) {
  std::vector<std::string> paths = workspace::pathsInEnvelope(arguments["patch"].text());
  for (const Json& file : arguments["files"].items()) {
    paths.push_back(file["path"].text());
    if (!file["moveTo"].text().empty()) paths.push_back(file["moveTo"].text());
  }
  return paths;
}

std::string titleOfPatch(const Json& arguments) {
  std::vector<std::string> steps;
  std::string_view lastVerb;
  const auto add = [&](const std::string& path, const std::string& moveTo, bool deletes) {
    std::string_view verb = deletes ? "delete " : "edit ";
    if (!moveTo.empty()) verb = "move ";
    steps.push_back(fmt::format("{}{}{}{}", verb == lastVerb ? "" : verb, path,
                                moveTo.empty() ? "" : " to ", moveTo));
    lastVerb = verb;
  };
  if (const std::string& envelope = arguments["patch"].text(); !envelope.empty()) {
    try {
      for (const FilePatch& patch : workspace::parseEnvelope(envelope)) {
        add(patch.path, patch.moveTo.value_or(""),
            std::holds_alternative<FilePatch::Delete>(patch.change));
      }
    } catch (const Failure&) {
      for (const std::string& path : workspace::pathsInEnvelope(envelope)) add(path, "", false);
    }
  }
  for (const Json& file : arguments["files"].items()) {
    add(file["path"].text(), file["moveTo"].text(), file["delete"].boolean());
  }
  std::string title = steps.empty() ? "edit" : join(steps, ", ");
  title.front() = static_cast<char>(title.front() - 'a' + 'A');
  return title;
}

PatchRequest::PatchRequest(const Json& arguments, const edits::Locator& locator, bool byModel)
    : fromModel(byModel) {
  const JsonReader input(arguments);
  const std::vector<JsonReader> entries = input["files"].optionalItems();
  const std::string envelope = input["patch"].optionalText().value_or("");
  if (entries.empty() == envelope.empty()) {
    throw Failure(Fault::invalidArguments,
                  "Give either `files`, with at least one entry, or `patch`.");
  }
  for (const JsonReader& entry : entries) {
    add(decodeFilePatch(entry), locator);
    if (entry.json().contains("digest")) {
      claim(operations.back().file, entry["digest"]);
    } else if (!fromModel) {
      entry["digest"].reject("is required: the one from read_file, or null for a new file");
    }
  }
  if (!envelope.empty()) {
    for (FilePatch& patch : workspace::parseEnvelope(envelope)) add(std::move(patch), locator);
  }
  std::multimap<Path, size_t> shownBy;
  for (size_t index = 0; index < named.size(); ++index) {
    shownBy.emplace(named[index].target.value_or(named[index].path).absolute(), index);
  }
  for (const auto& [spelled, digest] : input["digests"].optionalMembers()) {
    const auto [first, last] = shownBy.equal_range(locator.roots().resolve(spelled).absolute());
    for (auto file = first; file != last; ++file) claim(file->second, digest);
  }
}

void PatchRequest::add(FilePatch patch, const edits::Locator& locator) {
  if (operations.size() == mostPatchedFiles) {
    throw Failure(Fault::tooLarge,
                  fmt::format("A patch may have {} files. Split it.", mostPatchedFiles));
  }
  const workspace::RootedPath path = locator.resolve(patch.path);
  const bool deletes = std::holds_alternative<FilePatch::Delete>(patch.change);
  const workspace::RootedPath itself =
      deletes || patch.moveTo ? locator.resolve(patch.path, workspace::LastLink::keep) : path;
  Operation operation{.file = indexOf(itself)};
  if (itself.absolute() != path.absolute()) {
    if (!deletes) {
      throw Failure(Fault::unsupported,
                    fmt::format("{} is a symbolic link to {}. Move it with a command.", itself.name,
                                path.name));
    }
    named[operation.file].target = path;
  }
  if (patch.moveTo) {
    const size_t destination = indexOf(locator.resolve(*patch.moveTo));
    if (destination != operation.file) {
      operation.destination = destination;
    } else if (Path(*patch.moveTo).filename() != itself.absolute().filename() &&
               workspace::ignoresCase(itself.absolute().parent_path())) {
      throw Failure(Fault::unsupported,
                    fmt::format("This disk ignores case, so {} is {}. Rename it with a command.",
                                *patch.moveTo, itself.name));
    }
  }
  if (patch.path.ends_with('/') || patch.moveTo.value_or("").ends_with('/')) {
    throw Failure(Fault::invalidArguments,
                  "A path that ends in a slash is a folder's. Give the file's whole path; its "
                  "folders are made as needed.");
  }
  if (!deletes) requireCreatable(named[operation.destination.value_or(operation.file)].path);
  const auto overwrite = [](File& file) { file.overwritten = file.overwritten || !file.movedAway; };
  if (std::holds_alternative<FilePatch::Whole>(patch.change)) overwrite(named[operation.file]);
  if (operation.destination) {
    overwrite(named[*operation.destination]);
    named[operation.file].movedAway = true;
  }
  operation.patch = std::move(patch);
  operations.push_back(std::move(operation));
}

size_t PatchRequest::indexOf(const workspace::RootedPath& path) {
  const auto [known, isNew] = indexByName_.emplace(path.name, named.size());
  if (isNew) named.push_back({path});
  return known->second;
}

void PatchRequest::claim(size_t file, const JsonReader& digest) {
  File& claimed = named[file];
  if (!digest.present()) {
    // After an earlier entry has deleted or moved the file, null is the truth.
    claimed.isNew = !claimed.digest;
    return;
  }
  const std::string digits = asciiLower(digest.text());
  if (digits.size() < shortestDigest || digits.size() > wholeDigest ||
      digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
    digest.reject(fromModel ? "is not a digest. Leave it out"
                            : "must be the file's digest from read_file or at least its first 12 "
                              "digits, or null for a "
                              "new file");
  }
  const std::string earlier = claimed.digest.value_or("");
  if (claimed.isNew || (!digits.starts_with(earlier) && !earlier.starts_with(digits))) {
    digest.reject(
        fmt::format("differs from an earlier one for {}. Put all of a file's edits in "
                    "one entry",
                    claimed.path.name));
  }
  if (digits.size() > earlier.size()) claimed.digest = digits;
}

}  // namespace lockstep::tools
