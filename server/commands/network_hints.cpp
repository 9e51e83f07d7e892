#include "server/commands/network_hints.hpp"

#include <algorithm>
#include <charconv>

#include "base/text.hpp"
#include "sandbox/network/hosts.hpp"
#include "server/commands/hint_words.hpp"

namespace lockstep::commands {

namespace {

std::optional<sandbox::Endpoint> leadingHost(std::string_view text) {
  return sandbox::Endpoint::parse(
      text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-")));
}

bool isElsewhere(std::string_view host) {
  return host.find('.') != std::string_view::npos && !host.starts_with("127.") &&
         host != "0.0.0.0" && !host.ends_with(".localhost");
}

class NetworkExaminer {
 public:
  NetworkExaminer(const Attempt& attempt, const policy::Script& script, events::Permissions& wanted)
      : attempt_(attempt), plan_(attempt.plan), script_(script), wanted_(wanted) {}

  void examine() {
    // What the proxy has refused is known, and so comes before any guess.
    if (!plan_.guarantees.writesConfined || !plan_.guarantees.networkBlocked ||
        !wanted_.hosts.empty())
      return;
    examineDownloads();
    if (!wanted_.hosts.empty() || wanted_.hostNetwork) return;
    if (attempt_.failed || hidesFailure()) examineNetwork();
  }

 private:
  /// As `npm install | tail` does.
  bool hidesFailure() const {
    return script_.commands.size() > 1 && !onlyShows(script_) &&
           std::ranges::any_of(script_.commands.begin(), script_.commands.end() - 1,
                               [](const auto& simple) { return simple.followedBy != "&&"; });
  }

  /// `curl -s` and `wget -q` fail without a word.
  void examineDownloads() {
    if (attempt_.hasProxy) return;
    for (const policy::SimpleCommand& simple : script_.commands) {
      const Path program = simple.words.empty() ? Path() : Path(simple.words[0]).filename();
      if (program != "curl" && program != "wget") continue;
      for (const std::string& word : simple.words) {
        if (!word.starts_with("http://") && !word.starts_with("https://")) continue;
        const std::string_view rest = std::string_view(word).substr(word.find('/') + 2);
        const auto found = sandbox::Endpoint::parse(rest.substr(0, rest.find_first_of("/?#")));
        if (!found || !isElsewhere(found->host)) continue;
        if (plan_.guarantees.sharedLoopback) {
          suggest(wanted_.hosts, found->toString());
        } else {
          wanted_.hostNetwork = true;
        }
      }
    }
  }

  void examineNetwork() {
    const std::string output = asciiLower(attempt_.output);
    // Bundlers and package managers also fail to "resolve" imports and versions.
    const bool unresolved =
        mentions(output,
                 {"not resolve host", "n't resolve host", "unable to resolve host", "unknown host",
                  "unknownhostexception", "failure in name resolution", "name or service not known",
                  "network is unreachable", "nodename nor servname", "dial tcp: lookup",
                  "failed to lookup address"}) ||
        mentionsWord(output, {"enotfound", "eai_again", "enetunreach"});
    const bool refused = mentions(
        output, {"connection refused", "econnrefused", "failed to connect", "couldn't connect"});
    if (!plan_.guarantees.sharedLoopback) {
      const bool noSocket =
          mentions(output, {"socket", "connect", "listen"}) &&
          (mentions(output, {"not permitted"}) || mentionsWord(output, {"eperm"}));
      const bool tryLoopback =
          plan_.guarantees.grantsLoopback && !unresolved && plan_.policy.connectPorts.empty();
      if (tryLoopback && (refused || noSocket)) wanted_.hosts = {"localhost"};
      wanted_.hostNetwork = !tryLoopback && (unresolved || refused || noSocket);
      return;
    }
    const std::string text = output + "\n" + asciiLower(attempt_.command);
    if (unresolved) {
      for (const std::string_view marker : {"resolve host: ", "enotfound ", "eai_again ", "host='",
                                            "unknown host ", "unknownhostexception: "}) {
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
  const policy::Script& script_;
  events::Permissions& wanted_;
};

}  // namespace

void addNetworkWants(const Attempt& attempt, const policy::Script& script,
                     events::Permissions& wanted) {
  NetworkExaminer(attempt, script, wanted).examine();
}

}  // namespace lockstep::commands
