#include "server/commands/backend_choice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "sandbox/backends.hpp"
#include "server/commands/access.hpp"
#include "server/commands/container.hpp"
#include "workspace/paths/spelling.hpp"

namespace lockstep::commands {
namespace {

std::vector<std::string> candidateBackends(const config::Settings& settings) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  for (const std::string& named : settings.sandbox.backends) {
    std::ranges::for_each(named == "auto" ? sandbox::automaticBackends() : std::vector{named}, add);
  }
  return names;
}

std::unique_ptr<sandbox::Backend> makeBackend(const std::string& name, const Services& services,
                                              const sandbox::Host& host) {
  if (name == "docker" && services.layer != nullptr) {
    throw Failure(Fault::unsupported,
                  "A container would get the real files instead of the draft's.");
  }
  if (name == "docker") return makeContainerBackend(services.settings.sandbox.docker, host);
  return sandbox::makeLocalBackend(name, host);
}

void addSentence(std::string& text, std::string_view sentence) {
  if (sentence.empty()) return;
  if (!text.empty()) text += ' ';
  text += sentence;
  if (!text.ends_with('.') && !text.ends_with('?')) text += '.';
}

std::optional<std::string> gapIn(const std::string& backend, const sandbox::Guarantees& enforced) {
  std::vector<std::string> missing;
  if (!enforced.writesConfined) missing.emplace_back("confine writes");
  if (!enforced.networkBlocked) missing.emplace_back("block the network");
  if (!enforced.homeHidden) missing.emplace_back("hide the home folder");
  if (!enforced.secretsHidden) missing.emplace_back("hide sensitive files in the workspace");
  if (!enforced.gitProtected) missing.emplace_back("protect the git directory");
  if (missing.empty()) return std::nullopt;
  return fmt::format("Here the {} sandbox cannot {}.", backend, join(missing, " or "));
}

/// A mount covers one spelling of a name, and Linux takes `.ENV` on such a disk for another entry.
void allowForCase(sandbox::Probe& probe, const std::string& name, const std::vector<Path>& roots) {
  if (name != "bubblewrap" && name != "docker") return;
  const auto root = std::ranges::find_if(roots, workspace::ignoresCase);
  if (root == roots.end()) return;
  probe.guarantees.secretsHidden = probe.guarantees.gitProtected = false;
  addSentence(probe.reason, fmt::format("{} is on a disk that ignores case, where a command can "
                                        "reach .env or .git by another spelling.",
                                        root->native()));
  addSentence(probe.fix, "Move the project to a disk that tells case apart.");
}

/// `status` holds why the backends before this one were passed over.
void accept(Status& status, const std::string& name, const sandbox::Probe& probe,
            const sandbox::Policy& policy, const Path& home) {
  const bool fellBack = !status.reason.empty();
  status.available = true;
  status.backend = name;
  status.passedTrial = probe.passedTrial;
  status.guarantees = guaranteesUnder(probe.guarantees, policy, home);
  addSentence(status.reason, probe.reason);
  if (status.fix.empty()) status.fix = probe.fix;

  // What the settings open, the user chose. A workspace that holds the home folder is an accident.
  sandbox::Guarantees enforced = probe.guarantees;
  if (withinAny(home, policy.roots)) {
    enforced.homeHidden = false;
    addSentence(status.reason, "The workspace contains the home folder.");
    if (status.fix.empty()) status.fix = "Open the project's own folder instead.";
  }
  status.gap = gapIn(name, enforced);
  if (fellBack) {
    status.warning = fmt::format("Commands run under {}. {} {}", name, status.reason, status.fix);
  } else if (status.unconfined()) {
    status.warning = status.reason;
  }
}

}  // namespace

Task<Choice> chooseBackend(const Services& services, const sandbox::Host& host,
                           const sandbox::Policy& policy,
                           std::function<sandbox::BoxOptions(const std::string&)> optionsFor,
                           std::stop_token stop) {
  Choice choice;
  Status& status = choice.status;
  const std::vector<std::string> names = candidateBackends(services.settings);
  if (names.empty()) status.reason = "Lockstep has no sandbox for this system.";
  status.backend = names.empty() ? "auto" : names.front();

  for (const std::string& name : names) {
    std::unique_ptr<sandbox::Backend> backend;
    sandbox::Probe probe;
    try {
      backend = makeBackend(name, services, host);
      const sandbox::BoxOptions options = optionsFor(name);
      probe = co_await backend->probe(policy, options, stop);
    } catch (const Cancelled&) {
      throw;
    } catch (const std::exception& error) {
      probe.reason = error.what();
    }
    if (probe.available) {
      allowForCase(probe, name, policy.roots);
      accept(status, name, probe, policy, host.home);
      if (services.layer != nullptr && name != "bubblewrap")
        addSentence(status.reason, "This backend gives a draft no loopback or /tmp of its own.");
      status.limits = Limits::find(services.settings.sandbox.limits, probe.boundsTemporary,
                                   usesContainer(status));
      addSentence(status.reason, status.limits.shortfall);
      choice.backend = std::move(backend);
      co_return choice;
    }
    addSentence(status.reason, fmt::format("{} is not available: {}", name, probe.reason));
    if (status.fix.empty()) status.fix = probe.fix;
  }
  if (status.fix.empty()) status.fix = "Name a backend that this machine has in sandbox.backend.";
  co_return choice;
}

sandbox::Guarantees guaranteesUnder(sandbox::Guarantees guarantees, const sandbox::Policy& policy,
                                    const Path& home) {
  if (policy.hostNetwork) guarantees.networkBlocked = guarantees.sharedLoopback = false;
  if (withinAny(home, policy.roots) || withinAny(home, policy.read) ||
      withinAny(home, policy.write)) {
    guarantees.homeHidden = false;
  }
  return guarantees;
}

}  // namespace lockstep::commands
