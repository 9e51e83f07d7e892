#include "server/extensions/packages/fetch.hpp"

#include <fmt/format.h>

#include <charconv>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/host.hpp"

namespace lockstep::extensions {
namespace {

constexpr std::chrono::minutes gitTimeout{5};
constexpr size_t mostPackageFiles = 5000;
constexpr uint64_t mostPackageBytes = uint64_t{256} << 20;

bool isPlainFolder(const Path& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error) &&
         !std::filesystem::exists(path / ".git", error) &&
         !std::filesystem::exists(path / "HEAD", error);
}

/// A bare repository that Lockstep creates, so that no configuration comes with the package.
class ScratchRepository {
 public:
  ScratchRepository(Path program, Path scratch, std::stop_token stop)
      : program_(std::move(program)), scratch_(std::move(scratch)), stop_(std::move(stop)) {}

  Task<> create() {
    const std::vector<std::string> init = {"init", "--quiet", "--bare", "--template="};
    co_await require(init);
    // These outrank the package's own .gitattributes.
    writePrivateFile(folder() / "info/attributes",
                     "* -text -eol -filter -ident -working-tree-encoding\n", Durability::cached);
  }

  Task<std::string> fetch(const Source& source) {
    const std::string wanted = source.ref.empty() ? "HEAD" : source.ref;
    const std::vector<std::string> common = {"fetch", "--quiet", "--no-tags",
                                             "--no-recurse-submodules"};
    std::vector<std::string> shallow = common;
    shallow.insert(shallow.end(), {"--depth=1", "--", source.url, wanted});
    sandbox::Captured fetched = co_await run(shallow, GitConfig::users);
    std::string revision = "FETCH_HEAD";
    // No server looks up an abbreviated commit, and some not even a whole one.
    if (!fetched.succeeded() && wanted.find_first_not_of("0123456789abcdef") == std::string::npos) {
      std::vector<std::string> whole = common;
      whole.insert(whole.end(), {"--", source.url, "+refs/heads/*:refs/all/heads/*",
                                 "+refs/tags/*:refs/all/tags/*"});
      fetched = co_await run(whole, GitConfig::users);
      revision = wanted;
    }
    if (!fetched.succeeded() && isPlainFolder(source.url)) {
      throw Failure(Fault::ioError,
                    fmt::format("{} is not a git repository. A package is installed from a commit: "
                                "run `git init` there, and commit its files.",
                                source.shown()));
    }
    if (!fetched.succeeded()) {
      throw Failure(
          Fault::ioError,
          fmt::format("Cannot fetch {} from {}. {}", wanted, source.shown(),
                      fetched.timedOut ? "It took over 5 minutes." : trim(fetched.errors)));
    }
    const std::vector<std::string> resolve = {"rev-parse", "--verify", "--quiet",
                                              revision + "^{commit}"};
    const sandbox::Captured found = co_await run(resolve, GitConfig::none);
    if (found.succeeded()) co_return std::string(trim(found.output));
    throw Failure(Fault::notFound, fmt::format("{} has no commit {}.", source.shown(), wanted));
  }

  Task<std::string> list(const std::string& commit) {
    const std::vector<std::string> words = {"ls-tree", "-r", "-l", "-z", commit};
    co_return co_await require(words);
  }

  Task<> unpack(const std::string& commit, const Path& into) {
    makePrivateFolders(into);
    const std::string workTree = "--work-tree=" + into.string();
    const std::vector<std::string> read = {workTree, "read-tree", commit};
    co_await require(read);
    const std::vector<std::string> write = {workTree, "-c", "core.symlinks=false", "checkout-index",
                                            "--all"};
    co_await require(write);
  }

 private:
  /// Only a fetch needs the user's configuration, for credentials and proxies.
  enum class GitConfig { none, users };

  Path folder() const { return scratch_ / "repository"; }

  Task<sandbox::Captured> run(const std::vector<std::string>& words, GitConfig gitConfig) {
    sandbox::Command command;
    command.argv = {program_, "--git-dir=" + folder().string()};
    for (const char* setting : {"core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0",
                                "maintenance.auto=false"}) {
      command.argv.insert(command.argv.end(), {"-c", setting});
    }
    command.argv.insert(command.argv.end(), words.begin(), words.end());
    command.cwd = scratch_;
    if (gitConfig == GitConfig::users) {
      command.environment = sandbox::currentEnvironment();
      for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR",
                               "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"}) {
        command.environment.erase(name);
      }
    } else {
      command.environment["GIT_CONFIG_NOSYSTEM"] = "1";
      command.environment["GIT_CONFIG_GLOBAL"] = "/dev/null";
    }
    command.environment["GIT_TERMINAL_PROMPT"] = "0";
    command.environment["GIT_ALLOW_PROTOCOL"] = "file:git:http:https:ssh";
    return sandbox::runOnHost(std::move(command), gitTimeout, stop_);
  }

  Task<std::string> require(const std::vector<std::string>& words) {
    sandbox::Captured done = co_await run(words, GitConfig::none);
    if (done.succeeded()) co_return std::move(done.output);
    throw Failure(Fault::ioError,
                  fmt::format("Git cannot unpack the package. {}", trim(done.errors)));
  }

  Path program_;
  Path scratch_;
  std::stop_token stop_;
};

/// Reads `ls-tree -r -l -z`, and returns what is not a plain file. Throws if there is too much.
std::vector<std::string> inspectTree(std::string_view listing) {
  // Longer output is cut short, and the rest would go unchecked.
  constexpr size_t longestListing = (size_t{1} << 20) - 1;
  std::vector<std::string> leftOut;
  const std::vector<std::string_view> entries = split(listing, '\0');
  uint64_t bytes = 0;
  for (const std::string_view entry : entries) {
    const size_t tab = entry.find('\t');
    if (tab == std::string_view::npos) continue;
    if (!entry.starts_with("100")) leftOut.emplace_back(entry.substr(tab + 1));
    uint64_t size = 0;
    std::from_chars(entry.data() + entry.rfind(' ', tab) + 1, entry.data() + tab, size);
    bytes += std::min(size, mostPackageBytes + 1);
  }
  if (listing.size() > longestListing || entries.size() > mostPackageFiles + 1 ||
      bytes > mostPackageBytes) {
    throw Failure(Fault::tooLarge, fmt::format("A package may hold at most {} files and {} MiB.",
                                               mostPackageFiles, mostPackageBytes >> 20));
  }
  return leftOut;
}

}  // namespace

Task<Fetched> fetchPackage(Source source, Path scratch, std::vector<Path> untrusted,
                           std::stop_token stop) {
  const std::optional<Path> git = sandbox::findHostProgram("git", untrusted);
  if (!git) throw Failure(Fault::notFound, "Installing a package needs git. Install it first.");
  ScratchRepository repository(*git, scratch, std::move(stop));
  co_await repository.create();
  Fetched fetched;
  fetched.commit = co_await repository.fetch(source);
  const std::string listing = co_await repository.list(fetched.commit);
  fetched.leftOut = inspectTree(listing);
  fetched.folder = scratch / "files";
  co_await repository.unpack(fetched.commit, fetched.folder);
  // Git has refused any path that would lead out of the folder.
  for (const std::string& path : fetched.leftOut) std::filesystem::remove(fetched.folder / path);
  co_return fetched;
}

}  // namespace lockstep::extensions
