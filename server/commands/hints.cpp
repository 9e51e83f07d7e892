#include "server/commands/hints.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "base/text.hpp"
#include "sandbox/layout.hpp"
#include "sandbox/network/hosts.hpp"
#include "server/commands/access.hpp"

namespace lockstep::commands {
namespace {

constexpr size_t mostSuggestions = 5;
constexpr size_t mostErrorLines = 50;

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return text.find(phrase) != std::string_view::npos;
  });
}

/// Every run between quotes, colons and the like, and also each word of those.
std::vector<std::string_view> pathLikeParts(std::string_view line) {
  using namespace std::string_view_literals;
  std::vector<std::string_view> parts;
  while (!line.empty()) {
    // Typographic quotes are three bytes that start with these two.
    const size_t end = std::min(line.find_first_of("'\"`:()<>=;|&,\0"sv), line.find("\xE2\x80"));
    const std::string_view run = trim(line.substr(0, end));
    if (!run.empty()) parts.push_back(run);
    if (run.find(' ') != std::string_view::npos) {
      for (const std::string_view word : split(run, ' ')) {
        if (!word.empty()) parts.push_back(word);
      }
    }
    if (end == std::string_view::npos) break;
    line.remove_prefix(std::min(end + (line[end] == '\xE2' ? 3 : 1), line.size()));
  }
  return parts;
}

void suggest(std::vector<std::string>& list, const std::string& item) {
  if (list.size() < mostSuggestions && std::ranges::find(list, item) == list.end()) {
    list.push_back(item);
  }
}

std::optional<sandbox::Endpoint> leadingHost(std::string_view text) {
  return sandbox::Endpoint::parse(
      text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-")));
}

class Diagnosis {
 public:
  explicit Diagnosis(const Attempt& attempt) : attempt_(attempt), plan_(attempt.plan) {}

  events::Permissions permissions() {
    // A hidden file reads as empty, so there is no error to go by.
    for (const std::string_view part : pathLikeParts(attempt_.command)) {
      const Path path = absolute(part);
      const auto masks = [&](const index::SensitivePath& mask) {
        return isWithin(path, mask.path);
      };
      if (std::ranges::any_of(plan_.masks, masks)) suggest(wanted_.read, nameOf(path));
    }
    if (!attempt_.failed || !plan_.guarantees.writesConfined) return wanted_;

    regions_ = sandbox::layOut(plan_.policy, sandbox::SystemFolders::get().regions(plan_.policy));
    size_t errors = 0;
    for (const std::string_view line : split(attempt_.output, '\n')) {
      if (examineLine(line) && ++errors == mostErrorLines) break;
    }
    if (plan_.guarantees.networkBlocked) examineNetwork();
    return wanted_;
  }

 private:
  enum class Error { write, refusal, missing };

  Path absolute(std::string_view part) const { return (attempt_.cwd / part).lexically_normal(); }
  std::string nameOf(const Path& path) const { return attempt_.roots.nameOf(path); }

  const sandbox::Region* regionOf(const Path& path) const {
    const sandbox::Region* innermost = nullptr;
    for (const sandbox::Region& region : regions_) {
      if (isWithin(path, region.path)) innermost = &region;
    }
    return innermost;
  }

  bool examineLine(std::string_view line) {
    constexpr size_t longestLine = 1000;
    line = line.substr(0, longestLine);
    const std::string lower = asciiLower(line);
    Error error = Error::missing;
    if (mentions(lower, {"read-only file system", "resource busy", "erofs", "ebusy"})) {
      error = Error::write;
    } else if (mentions(lower, {"permission denied", "not permitted", "eacces"})) {
      const bool writing =
          mentions(lower, {"create", "touch", "mkdir", "write", "remove", ": line "});
      error = writing ? Error::write : Error::refusal;
    } else if (!mentions(lower, {"no such file", "enoent"})) {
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
    if (withinAny(path, attempt_.offLimits) || withinAny(path, {"/proc", "/dev", "/sys"})) return;
    const sandbox::Region* region = regionOf(path);
    if (region == nullptr) {
      examineUnseen(path, error);
    } else if (region->kind == hidden) {
      suggest(error == Error::write ? wanted_.write : wanted_.read, nameOf(region->path));
    } else if (region->kind != writable && error != Error::missing && plan_.policy.rootsWritable) {
      examineReadOnly(path, *region);
    }
  }

  void examineUnseen(const Path& path, Error error) {
    if (error != Error::write && ::access(path.c_str(), R_OK) == 0) {
      suggest(wanted_.read, path);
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
      suggest(wanted_.write, nameOf(region.path));
    } else {
      suggestWriting(path);
    }
  }

  /// Only if it would have worked outside the sandbox.
  void suggestWriting(const Path& path) {
    const Path existing = ::access(path.c_str(), F_OK) == 0 ? path : path.parent_path();
    if (existing != "/" && ::access(existing.c_str(), W_OK) == 0) suggest(wanted_.write, existing);
  }

  void examineNetwork() {
    const std::string output = asciiLower(attempt_.output);
    const bool unresolved = mentions(
        output, {"could not resolve", "name resolution", "name or service not known", "enotfound",
                 "eai_again", "network is unreachable", "enetunreach", "unable to resolve",
                 "nodename nor servname", "dial tcp: lookup", "failed to lookup address"});
    const bool refused = mentions(
        output, {"connection refused", "econnrefused", "failed to connect", "couldn't connect"});
    if (!plan_.guarantees.sharedLoopback) {
      const bool noSocket = mentions(output, {"socket", "connect", "listen"}) &&
                            mentions(output, {"not permitted", "eperm"});
      wanted_.hostNetwork = unresolved || refused || noSocket;
      return;
    }
    const std::string text = output + "\n" + asciiLower(attempt_.command);
    if (unresolved) {
      for (const std::string_view marker :
           {"resolve host: ", "enotfound ", "eai_again ", "host='"}) {
        suggestHostsAfter(marker, text);
      }
      if (wanted_.hosts.empty()) suggestHostsAfter("://", text);
      wanted_.hostNetwork = wanted_.hosts.empty();
    } else if (refused) {
      for (const std::string_view marker : {"localhost:", "127.0.0.1:", " port "}) {
        suggestPortAfter(marker, text);
      }
    }
  }

  void suggestHostsAfter(std::string_view marker, std::string_view text) {
    for (size_t at = text.find(marker); at != std::string_view::npos; at = text.find(marker)) {
      text.remove_prefix(at + marker.size());
      const std::optional<sandbox::Endpoint> found = leadingHost(text);
      if (found && found->host.find('.') != std::string::npos) suggest(wanted_.hosts, found->host);
    }
  }

  void suggestPortAfter(std::string_view marker, std::string_view text) {
    const size_t at = text.find(marker);
    if (at == std::string_view::npos || !wanted_.hostPorts.empty()) return;
    text.remove_prefix(at + marker.size());
    uint16_t port = 0;
    std::from_chars(text.data(), text.data() + text.size(), port);
    if (port != 0) wanted_.hostPorts.push_back(port);
  }

  const Attempt& attempt_;
  const LaunchPlan& plan_;
  std::vector<sandbox::Region> regions_;
  events::Permissions wanted_;
};

}  // namespace

Hint explainRefusal(std::vector<std::string> hosts) {
  Hint hint;
  hint.permissions.hosts = std::move(hosts);
  hint.text = fmt::format(
      "The sandbox refused connections to {}. If the task needs them, run the command again and "
      "add "
      "to its \"permissions\": {}",
      join(hint.permissions.hosts, ", "), hint.permissions.toJson().dump());
  return hint;
}

std::optional<Hint> explain(const Attempt& attempt) {
  if (!attempt.failed && attempt.plan.masks.empty()) return std::nullopt;
  Hint hint{.permissions = Diagnosis(attempt).permissions()};
  if (hint.permissions.empty()) {
    if (!attempt.failed || attempt.plan.policy.rootsWritable ||
        !mentions(attempt.output, {"Read-only file system", "Permission denied"})) {
      return std::nullopt;
    }
    hint.text = "The workspace is read-only in plan mode.";
    return hint;
  }
  const char* cause = "The sandbox probably caused this failure.";
  if (!attempt.failed) cause = "The command names a sensitive file, which the sandbox hides.";
  if (!hint.permissions.hostPorts.empty()) {
    cause = "The sandbox has a loopback of its own, so the user's servers are out of reach.";
  }
  hint.text = fmt::format("{} If the task needs it, run the command again with \"permissions\": {}",
                          cause, hint.permissions.toJson().dump());
  return hint;
}

}  // namespace lockstep::commands
