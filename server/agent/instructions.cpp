#include "server/agent/instructions.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "server/config/lent.hpp"
#include "server/edits/files.hpp"
#include "workspace/paths/git_layout.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::agent {
namespace {

constexpr std::string_view instructionsName = "AGENTS.md";
constexpr size_t longestInstructions = size_t{64} << 10;

Path instructionFileIn(const Path& folder) {
  const Path usual = folder / instructionsName;
  return ::access(usual.c_str(), F_OK) == 0 ? usual : folder / "CLAUDE.md";
}

Topic topicOfFile(std::string_view whose, const Path& file, const std::string& text) {
  if (trim(text).empty()) return {file.string(), ""};
  return {file.string(),
          fmt::format("{} instructions, from {}:\n\n{}", whose, file.string(), text)};
}

/// From `top` down to the root's parent. None if the repository is another user's, as one that
/// somebody made in /tmp would be.
std::vector<Path> foldersAbove(const Path& root, const Path& top) {
  struct stat status{};
  if (::lstat((top / ".git").c_str(), &status) != 0 || status.st_uid != ::geteuid()) return {};
  std::vector<Path> folders;
  for (Path folder = root; folder != top && isWithin(folder, top);) {
    folder = folder.parent_path();
    folders.insert(folders.begin(), folder);
  }
  return folders;
}

/// A link may lead only to another Markdown file of the repository.
bool isSafeToShow(const Path& file, const Path& top, const workspace::SensitivePaths& sensitive) {
  const Path real = workspace::realPath(file);
  return isWithin(real, top) && real.extension() == ".md" &&
         !sensitive.covers(real.lexically_relative(top).native()) &&
         !sensitive.covers(file.lexically_relative(top).native());
}

std::string cutInstructions(std::string_view bytes) {
  const std::string whole = toValidUtf8(workspace::withoutBom(bytes));
  std::string text(utf8Prefix(whole, longestInstructions));
  if (text.size() < whole.size()) text += "\n[Cut off here.]";
  return text;
}

std::string readOutsideRoots(const Path& file) {
  return cutInstructions(workspace::readSmallFile(file).value_or(""));
}

/// The text of a link that leads out of the workspace, if it stays in the repository around it.
std::optional<std::string> readLinkedInRepository(const Path& file, const workspace::Roots& roots,
                                                  const workspace::SensitivePaths& sensitive) {
  const std::optional<workspace::RootedPath> link = roots.locate(file);
  std::error_code error;
  const Path real = canonical(file, error);
  if (!link || error || roots.locate(real)) return std::nullopt;
  const std::optional<workspace::GitLayout> git = workspace::findGitLayout(link->root);
  if (!git || foldersAbove(link->root, git->workTree).empty() ||
      !isSafeToShow(file, git->workTree, sensitive)) {
    return std::nullopt;
  }
  return readOutsideRoots(real);
}

/// Any other is read as `read_file` would, so a link to a secret or to elsewhere gives nothing.
Task<std::string> readInstructions(Session& session, Path file, std::stop_token stop) {
  if (::access(file.c_str(), F_OK) != 0) co_return std::string();
  const workspace::Roots roots = session.view().files.roots();
  const workspace::SensitivePaths sensitive = session.view().files.locator.sensitive();
  try {
    const auto readLinked = [&] { return readLinkedInRepository(file, roots, sensitive); };
    std::optional<std::string> linked = co_await async::offload(readLinked);
    if (linked) co_return std::move(*linked);
    const events::Excerpt excerpt =
        co_await session.view().files.reader.excerpt(file, std::nullopt, stop);
    const std::string_view whole = excerpt.text;
    std::string text(utf8Prefix(whole, longestInstructions));
    if (excerpt.truncated || text.size() < whole.size()) {
      text += "\n[Cut off here. Use read_file for the rest.]";
    }
    co_return text;
  } catch (const Cancelled&) {
    throw;
  } catch (const Failure& failure) {
    session.notice(call::Level::warning,
                   fmt::format("{} was left out. {}", file.string(), failure.what()));
    co_return std::string();
  }
}

/// Sorted, so that an outer folder's instructions come before an inner one's.
std::set<Path> subfoldersHolding(const workspace::Roots& roots,
                                 const std::vector<std::string>& paths) {
  const auto isRoot = [&](const Path& folder) {
    return std::ranges::find(roots.paths(), folder) != roots.paths().end();
  };
  std::set<Path> folders;
  if (roots.paths().empty()) return folders;
  for (const std::string& path : paths) {
    Path folder = (roots.paths().front() / path).lexically_normal().parent_path();
    for (; roots.locate(folder) && !isRoot(folder); folder = folder.parent_path()) {
      folders.insert(folder);
    }
  }
  return folders;
}

}  // namespace

Task<Topics> standingInstructions(Session& session, Path top, std::stop_token stop) {
  const workspace::Roots roots = session.view().files.roots();
  const workspace::SensitivePaths sensitive = session.view().files.locator.sensitive();
  const Path own = session.view().services.paths.config / instructionsName;
  // A file that another links to is sent once.
  std::set<Path> sent;
  const auto isNew = [&](const Path& file) {
    std::error_code error;
    const Path real = canonical(file, error);
    return error || sent.insert(real).second;
  };
  Topics topics = co_await async::offload([&] {
    const std::optional<std::string> lent =
        config::Lent::read().value_or(config::Lent()).instructions;
    Topics found = {
        topicOfFile("The user's", own, lent ? cutInstructions(*lent) : readOutsideRoots(own))};
    for (const Path& folder : foldersAbove(roots.paths().front(), top)) {
      const Path file = instructionFileIn(folder);
      if (roots.locate(folder) || !isSafeToShow(file, top, sensitive) || !isNew(file)) continue;
      found.push_back(topicOfFile("The repository's", file, readOutsideRoots(file)));
    }
    return found;
  });
  for (const Path& root : roots.paths()) {
    const Path file = instructionFileIn(root);
    if (!isNew(file)) continue;
    const std::string text = co_await readInstructions(session, file, stop);
    topics.push_back(topicOfFile("The project's", file, text));
  }
  co_return topics;
}

Task<std::string> instructionsForFile(Session& session, std::string path, std::stop_token stop) {
  const Path root = session.view().root();
  const std::optional<workspace::GitLayout> git =
      co_await async::offload([&] { return workspace::findGitLayout(root); });
  const Path top = git ? git->workTree : root;
  Topics topics = co_await standingInstructions(session, top, stop);
  const std::set<Path> folders = subfoldersHolding(session.view().files.roots(), {path});
  for (const Path& folder : folders) {
    const Path file = instructionFileIn(folder);
    const std::string text = co_await readInstructions(session, file, stop);
    topics.push_back(topicOfFile("The folder's", file, text));
  }
  std::string all;
  for (const Topic& topic : topics) {
    if (!topic.text.empty()) all.append(topic.text).append("\n\n");
  }
  co_return all;
}

Task<> addNestedInstructions(Session& session, const Conversation& conversation,
                             std::vector<std::string> paths, std::stop_token stop) {
  const workspace::Roots roots = session.view().files.roots();
  const std::set<Path> folders = subfoldersHolding(roots, paths);
  for (const Path& folder : folders) {
    const Path file = instructionFileIn(folder);
    const std::string name = roots.nameOf(file);
    if (conversation.hasInstructions(name)) continue;
    const std::string text = co_await readInstructions(session, file, stop);
    if (!text.empty()) session.record(events::ContextAdded{name, text});
  }
}

}  // namespace lockstep::agent
