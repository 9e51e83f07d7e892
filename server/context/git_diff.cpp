#include "server/context/git_diff.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "sandbox/host.hpp"
#include "workspace/paths/git_layout.hpp"

namespace lockstep::context {
namespace {

constexpr std::chrono::seconds gitPatience{30};
constexpr size_t mostDiffedFiles = 500;
constexpr size_t mostNamedFiles = 200;

/// Before the first commit, the base is the empty tree. Without renames, each part of the diff
/// holds the content of only the file that it names.
constexpr std::string_view diffFunction = R"sh(set -e
git rev-parse --git-dir >/dev/null
base=$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null)
changes() {
  git -c core.quotePath=false diff --relative --no-renames --no-ext-diff --no-textconv --no-color \
    --submodule=short --src-prefix=a/ --dst-prefix=b/ "$base" "$@"
}
)sh";

Task<std::string> runGit(view::View& view, Path root, std::string_view script,
                         std::vector<std::string> words, std::stop_token stop) {
  commands::Service service{.name = "git-diff", .cwd = std::move(root), .workspaceWritable = false};
  service.argv = {"/bin/sh", "-c", fmt::format("{}{}", diffFunction, script), "sh"};
  service.argv.insert(service.argv.end(), words.begin(), words.end());
  service.environment["GIT_OPTIONAL_LOCKS"] = "0";
  const std::unique_ptr<sandbox::Process> process =
      co_await view.commands.startService(std::move(service), stop);
  process->streams().input.reset();
  sandbox::Captured done = co_await sandbox::capture(*process, gitPatience, stop);
  if (done.succeeded()) co_return std::move(done.output);
  throw Failure(Fault::ioError, done.timedOut
                                    ? fmt::format("Git took over {} seconds.", gitPatience.count())
                                    : "Git failed: " + firstLine(trim(done.errors), 300));
}

void addNames(std::string& text, std::string_view heading, std::vector<std::string> names) {
  if (names.empty()) return;
  const size_t more = names.size() - std::min(names.size(), mostNamedFiles);
  names.resize(names.size() - more);
  text += fmt::format("[{}: {}{}]\n", heading, join(names, ", "),
                      more > 0 ? fmt::format(", and {} more", more) : "");
}

Task<std::string> diffOfRoot(view::View& view, Path root, std::stop_token stop) {
  const edits::Locator& locator = view.files.locator;
  const std::vector<std::string> none;
  const std::string listing = co_await runGit(
      view, root, R"(changes --name-only -z --; printf '\0'; git ls-files -zo --exclude-standard)",
      none, stop);
  std::vector<std::string_view> names = split(listing, '\0');
  names.pop_back();  // Empty, or cut short.

  std::vector<std::string> pathspecs;
  std::vector<std::string> secret;
  std::vector<std::string> tooMany;
  auto next = names.begin();
  for (; next != names.end() && !next->empty(); ++next) {
    const std::string name(*next);
    // A suspect that is harmless now may have held a secret in the commit.
    if (locator.sensitive().covers(name) || workspace::SensitivePaths::isSuspect(name) ||
        locator.isSensitive(root / name)) {
      secret.push_back(name);
    } else if (pathspecs.size() < mostDiffedFiles) {
      pathspecs.push_back(":(literal)" + name);
    } else {
      tooMany.push_back(name);
    }
  }
  std::vector<std::string> untracked;
  for (; next != names.end(); ++next) {
    if (!next->empty() && !locator.sensitive().covers(*next)) untracked.emplace_back(*next);
  }

  std::string text;
  addNames(text, "Changed, but left out because they may hold secrets", secret);
  addNames(text, "Changed, but left out for room", std::move(tooMany));
  addNames(text, "Untracked, so not in the diff", std::move(untracked));
  if (pathspecs.empty()) co_return text;
  // A file may have become a folder, whose path then stands for all that is in it.
  for (const std::string& name : secret) pathspecs.push_back(":(exclude,literal)" + name);
  const std::string diff = co_await runGit(view, root, R"(changes -- "$@")", pathspecs, stop);
  co_return text + toValidUtf8(diff);
}

}  // namespace

Task<std::string> gitDiff(view::View& view, std::stop_token stop) {
  std::vector<Path> roots = index::outermostRoots(view.files.roots());
  std::erase_if(roots, [](const Path& root) { return !workspace::findGitLayout(root); });
  if (roots.empty()) throw Failure(Fault::notFound, "The workspace is not in a git repository.");

  std::string text;
  for (const Path& root : roots) {
    const std::string diff = co_await diffOfRoot(view, root, stop);
    if (root != view.root() || roots.size() > 1) text += fmt::format("[In {}:]\n", root.native());
    text += diff.empty() ? "Nothing has changed since the last commit.\n" : diff;
  }
  std::vector<std::string> unsaved;
  const std::vector<workspace::FileState> buffers = co_await view.files.unsaved.states();
  unsaved.reserve(buffers.size());
  for (const workspace::FileState& file : buffers) unsaved.push_back(file.path.name);
  std::string heading;
  addNames(heading, "These have unsaved changes, which git does not see", std::move(unsaved));
  co_return heading + text;
}

}  // namespace lockstep::context
