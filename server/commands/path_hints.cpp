#include "server/commands/path_hints.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "sandbox/layout.hpp"
#include "server/commands/access.hpp"
#include "server/commands/hint_words.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::commands {
namespace {

constexpr size_t mostErrorLines = 50;

bool existsOnHost(const Path& path) { return ::access(path.c_str(), F_OK) == 0; }

/// The one that the account names. Some programs use it whatever HOME says.
std::optional<Path> accountHome(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  ::getpwuid_r(user, &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr || !Path(found->pw_dir).is_absolute()) return std::nullopt;
  return workspace::realPath(found->pw_dir);
}

/// Whether it is anyone's home folder, or a folder above one.
bool holdsHome(const Path& path) {
  std::error_code error;
  const Path real = canonical(path, error);
  struct stat status{};
  if (error || ::stat(real.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return false;
  for (const Path homes : {"/home", "/Users"}) {
    if (real == homes || real.parent_path() == homes) return true;
  }
  return std::ranges::any_of(std::array{::getuid(), status.st_uid}, [&](uid_t user) {
    const std::optional<Path> home = accountHome(user);
    return home && isWithin(*home, real);
  });
}

/// A path may have spaces, so an absolute one takes in as many words as lead to a folder that
/// exists.
void addWords(std::string_view run, std::vector<std::string_view>& parts) {
  constexpr int mostWordsInPath = 8;
  while (!(run = trim(run)).empty()) {
    size_t length = std::min(run.find(' '), run.size());
    size_t end = length;
    for (int words = 1; run.front() == '/' && end < run.size() && words < mostWordsInPath;
         ++words) {
      end = std::min(run.find(' ', end + 1), run.size());
      const Path longer = run.substr(0, end);
      const bool spansSpace = longer.parent_path().native().size() > length;
      if (existsOnHost(longer) || (spansSpace && existsOnHost(longer.parent_path()))) length = end;
    }
    parts.push_back(run.substr(0, length));
    run.remove_prefix(length);
  }
}

/// The program that a script's first line names.
std::optional<Path> interpreterOf(const Path& script) {
  constexpr size_t largestScript = size_t{64} << 10;
  const std::string text =
      workspace::readSmallFile(script, workspace::LastLink::keep, largestScript).value_or("");
  if (!text.starts_with("#!/")) return std::nullopt;
  return text.substr(2, text.find_first_of(std::string_view(" \r\n\0", 4)) - 2);
}

/// Every run between quotes, colons and the like, and also each word of those.
std::vector<std::string_view> pathLikeParts(std::string_view line) {
  using namespace std::string_view_literals;
  std::vector<std::string_view> parts;
  while (!line.empty()) {
    // Typographic quotes are three bytes that start with these two.
    const size_t end = std::min(line.find_first_of("'\"`:()<>=;|&,\0"sv), line.find("\xE2\x80"));
    const std::string_view run = trim(line.substr(0, end));
    if (run.find(' ') != std::string_view::npos && !run.starts_with('/')) parts.push_back(run);
    addWords(run, parts);
    if (end == std::string_view::npos) break;
    line.remove_prefix(std::min(end + (line[end] == '\xE2' ? 3 : 1), line.size()));
  }
  return parts;
}

class PathExaminer {
 public:
  explicit PathExaminer(const Attempt& attempt) : attempt_(attempt), plan_(attempt.plan) {}

  events::Permissions permissions() {
    wanted_.hosts = attempt_.refusedHosts;
    examineMasks();
    if (!plan_.guarantees.writesConfined) return wanted_;
    if (attempt_.unopenedWrites) {
      for (const Path& path : *attempt_.unopenedWrites) examineWrite(path);
    } else if (gitUse_ == GitUse::writes && plan_.guarantees.gitProtected &&
               plan_.policy.rootsWritable && !plan_.gitFolders.empty() &&
               !mentions(attempt_.command, {"git init", "git clone", "/tmp"})) {
      wanted_.git = true;
    }
    size_t errors = 0;
    for (const std::string_view line : split(attempt_.output, '\n')) {
      if (examineLine(line) && ++errors == mostErrorLines) break;
    }
    examineHomePaths();
    return wanted_;
  }

  /// The hidden files among what is suggested.
  const std::vector<Path>& hiddenFiles() const { return hiddenFiles_; }

  /// What it wrote in its own home folder, but seems to have meant for the user's.
  std::vector<std::string> strayWrites() {
    std::vector<std::string> names;
    if (!attempt_.unopenedWrites) return names;
    std::optional<std::vector<Path>> named;
    const auto isNamed = [&](const Path& path) {
      if (!named) named = namedPaths();
      return std::ranges::count(*named, path) > 0;
    };
    std::vector<Path> found;
    for (const Path& path : *attempt_.unopenedWrites) {
      if (isOffLimits(path) || !isInPrivateHome(path) || regionOf(path) != nullptr ||
          withinAny(path, found) || isInCache(path) || isWithin(path, attempt_.home / ".cache") ||
          (holdsProgramState(path) && !isNamed(path))) {
        continue;
      }
      found.push_back(path);
      suggest(names, path);
    }
    return names;
  }

 private:
  enum class Error { write, refusal, missing };

  Path absolute(std::string_view part) const {
    for (const std::string_view home : {"~/", "$HOME/", "${HOME}/"}) {
      if (part.starts_with(home))
        return (attempt_.home / part.substr(home.size())).lexically_normal();
    }
    return (attempt_.cwd / part).lexically_normal();
  }
  /// What the command's own text may mean as paths.
  std::vector<Path> namedPaths() const {
    const std::vector<std::string_view> parts = pathLikeParts(attempt_.command);
    std::vector<Path> paths;
    paths.reserve(parts.size());
    for (const std::string_view part : parts) paths.push_back(absolute(part));
    return paths;
  }
  std::string nameOf(const Path& path) const { return attempt_.roots.nameOf(path); }

  const sandbox::Region* regionOf(const Path& path) {
    if (regions_.empty()) {
      regions_ = sandbox::layOut(plan_.policy, sandbox::SystemFolders::get().regions(plan_.policy));
    }
    const sandbox::Region* innermost = nullptr;
    for (const sandbox::Region& region : regions_) {
      if (isWithin(path, region.path)) innermost = &region;
    }
    return innermost;
  }

  bool isOffLimits(const Path& path) const {
    return withinAny(path, attempt_.offLimits) || withinAny(path, {"/proc", "/dev", "/sys"}) ||
           isWithin(attempt_.home, path) || path == "/";
  }

  void suggestPath(std::vector<std::string>& list, const Path& path) const {
    std::error_code error;
    const bool leadsToHome = equivalent(path, attempt_.home, error);
    if (!leadsToHome && !isWithin(attempt_.home, path) && !holdsHome(path)) {
      suggest(list, nameOf(path));
    }
  }

  /// Whether the command has a file of its own there.
  bool isInPrivateHome(const Path& path) const {
    return isWithin(path, attempt_.home) &&
           existsOnHost(plan_.privateHome / path.lexically_relative(attempt_.home));
  }

  /// A cache that was mounted has left its mount point.
  bool isInCache(const Path& path) const {
    return std::ranges::any_of(plan_.caches, [&](const Path& cache) {
      return isWithin(path, cache) && isInPrivateHome(cache);
    });
  }

  /// Whether a path in the home folder is one where programs keep their own state.
  bool holdsProgramState(const Path& path) const {
    const Path top = *path.lexically_relative(attempt_.home).begin();
    return top.native().starts_with('.') || top == "go" || top == "Library";
  }

  /// A hidden file reads as empty, so there is no error to go by.
  void examineMasks() {
    const auto note = [&](const Path& path) {
      const auto holds = [&](const index::SensitivePath& mask) {
        return isWithin(path, mask.path);
      };
      const auto mask = std::ranges::find_if(plan_.masks, holds);
      // Every run of npm reads its settings, and seldom needs their credentials.
      if (mask == plan_.masks.end() || (!mask->standIn.empty() && !attempt_.failed)) return;
      const size_t before = wanted_.read.size();
      suggest(wanted_.read, nameOf(path));
      if (wanted_.read.size() > before) hiddenFiles_.push_back(path);
    };
    if (plan_.masks.empty()) return;
    for (const Path& path : namedPaths()) note(path);
    if (!plan_.openedMasks) return;
    for (const Path& path : *plan_.openedMasks) {
      if (wanted_.read.size() < mostSuggestions) note(path);
    }
  }

  /// The kernel told of it, so it needs no error text.
  void examineWrite(const Path& path) {
    if (isOffLimits(path) || !plan_.policy.rootsWritable) return;
    if (withinAny(path, plan_.gitFolders)) {
      wanted_.git = plan_.guarantees.gitProtected;
      return;
    }
    // Interpreters try to cache beside their own code, and do as well without.
    if (mentions(path.native(), {"/__pycache__"}) || withinAny(path, plan_.policy.toolchains) ||
        (sandbox::SystemFolders::get().contain(path) && !attempt_.failed)) {
      return;
    }
    if (isWithin(path, attempt_.home) && regionOf(path) == nullptr) {
      // That lands in its own home folder, unless the folder for it is only in the user's.
      if (!holdsProgramState(path) && !isInPrivateHome(path.parent_path())) suggestWriting(path);
      return;
    }
    // Such as the history of a REPL, which does as well without.
    if (!attempt_.failed && regionOf(path) == nullptr && holdsHome(path.parent_path())) return;
    examinePath(path, Error::write);
  }

  /// Programs have too many ways to say that a file is missing, so the command's own text counts.
  void examineHomePaths() {
    if (!wanted_.empty()) return;
    for (const Path& path : namedPaths()) {
      if (isWithin(path, attempt_.home) && !isOffLimits(path) && existsOnHost(path) &&
          !withinAny(path, plan_.policy.roots) && regionOf(path) == nullptr) {
        examineUnseen(path, Error::missing);
      }
    }
  }

  bool examineLine(std::string_view line) {
    constexpr size_t longestLine = 1000;
    line = line.substr(0, longestLine);
    const std::string lower = asciiLower(line);
    Error error = Error::missing;
    if (mentions(lower, {"read-only file system", "resource busy"}) ||
        mentionsWord(lower, {"erofs", "ebusy"})) {
      error = Error::write;
    } else if (mentions(lower, {"permission denied", "not permitted"}) ||
               mentionsWord(lower, {"eacces"})) {
      const bool writing =
          mentions(lower, {"create", "touch", "mkdir", "write", "remove", ": line "});
      error = writing ? Error::write : Error::refusal;
    } else if (!mentions(lower, {"no such file", "enoent", "required file not found"})) {
      return false;
    }
    for (const std::string_view part : pathLikeParts(line)) {
      // The first part names the program that complains.
      if (part.data() != line.data() || !part.starts_with('/')) examinePath(absolute(part), error);
    }
    const bool fromGit = lower.starts_with("fatal: ") || lower.starts_with("error: ");
    if (error == Error::write && fromGit && wanted_.empty() && plan_.guarantees.gitProtected &&
        mentions(attempt_.command, {"git "})) {
      wanted_.git = true;
    }
    return true;
  }

  void examinePath(const Path& path, Error error) {
    using enum sandbox::Region::Kind;
    if (isOffLimits(path)) return;
    const sandbox::Region* region = regionOf(path);
    if (region == nullptr) {
      examineUnseen(path, error);
    } else if (region->kind == hidden) {
      suggestPath(error == Error::write ? wanted_.write : wanted_.read, region->path);
    } else if (error == Error::missing) {
      examineLinked(path);
    } else if (region->kind != writable && plan_.policy.rootsWritable) {
      examineReadOnly(path, *region);
    }
  }

  /// It is there, so what is missing is where it leads: a link's target or a script's interpreter.
  void examineLinked(const Path& path) {
    std::error_code error;
    for (const Path& next : {path, interpreterOf(path).value_or(path)}) {
      const Path real = canonical(next, error);
      if (error || isOffLimits(real) || regionOf(real) != nullptr) continue;
      // A program needs the libraries beside its folder.
      const Path prefix = real.parent_path().parent_path();
      const bool installed = real.parent_path().filename() == "bin" && !isOffLimits(prefix) &&
                             prefix.filename() != ".local";
      suggestPath(wanted_.read, installed && !holdsHome(prefix) ? prefix : real);
    }
  }

  void examineUnseen(const Path& path, Error error) {
    const bool suggested = std::ranges::count(wanted_.write, path.native()) > 0;
    if (suggested || isInPrivateHome(path) || isInCache(path) || path == "/tmp") return;
    if (error != Error::write && ::access(path.c_str(), R_OK) == 0) {
      suggestPath(wanted_.read, path);
      return;
    }
    // Making a file in a folder that cannot be seen fails as if the file were missing.
    const bool creating = mentions(attempt_.command, {path.native()}) &&
                          path.parent_path() != "/tmp" &&
                          mentions(attempt_.command, {">", "touch ", "mkdir ", "tee "});
    if (plan_.policy.rootsWritable && (error == Error::write || creating)) suggestWriting(path);
  }

  void examineReadOnly(const Path& path, const sandbox::Region& region) {
    if (std::ranges::find(plan_.unsaved, path) != plan_.unsaved.end()) {
      suggest(wanted_.save, nameOf(path));
    } else if (withinAny(path, plan_.gitFolders)) {
      wanted_.git = true;
    } else if (attempt_.roots.locate(path)) {
      suggestPath(wanted_.write, region.path);
    } else {
      suggestWriting(path);
    }
  }

  /// Only if it would have worked outside the sandbox.
  void suggestWriting(const Path& path) {
    const Path existing = ::access(path.c_str(), F_OK) == 0 ? path : path.parent_path();
    if (!isOffLimits(existing) && ::access(existing.c_str(), W_OK) == 0) {
      suggestPath(wanted_.write, existing);
    }
  }

  const Attempt& attempt_;
  const LaunchPlan& plan_;
  const GitUse gitUse_ = gitUseOf(attempt_.command);
  std::vector<sandbox::Region> regions_;
  std::vector<Path> hiddenFiles_;
  events::Permissions wanted_;
};

}  // namespace

PathFindings examinePaths(const Attempt& attempt) {
  PathExaminer examiner(attempt);
  return {examiner.permissions(), examiner.hiddenFiles(), examiner.strayWrites()};
}

}  // namespace lockstep::commands
