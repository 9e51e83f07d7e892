#include "server/agent/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace lockstep::agent {

namespace {

constexpr size_t titleBytes = 160;
constexpr size_t mostWordedPaths = 200;
constexpr size_t longestWordedPath = 4096;

std::string_view firstSentence(std::string_view text) {
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') quoted = !quoted;
    if (text[at] == '\n') return text.substr(0, at);
    if (!quoted && text.substr(at).starts_with(". ")) return text.substr(0, at + 1);
  }
  return text;
}

/// A message gives the cause and then the fix. The user is shown the fix only if it is theirs to
/// make, and not if it is advice for the model.
std::string_view messageForUser(const events::Error& error) {
  constexpr std::array usersToFix = {Fault::conflict, Fault::sandboxUnavailable, Fault::ioError};
  std::string_view message = error.message;
  if (std::ranges::count(usersToFix, error.code, faultName) > 0) return message;
  if (constexpr std::string_view denied = "Denied. "; message.starts_with(denied)) {
    message.remove_prefix(denied.size());
  }
  return firstSentence(message);
}

}  // namespace

const call::Tool* findTool(const call::Toolset& toolset, std::string_view name) {
  for (const auto& tool : toolset) {
    if (tool->spec().name == name) return tool.get();
  }
  return nullptr;
}

events::CallWording wordCall(const call::Toolset& toolset, const std::string& name,
                             const Json& arguments, const secrets::Redactor& redactor) {
  const call::Tool* tool = findTool(toolset, name);
  events::CallWording wording =
      tool != nullptr ? tool->describe(arguments) : call::describeAsJson(name, arguments);
  wording.title = firstLine(trim(redactor.redacted(std::move(wording.title))), titleBytes);
  std::erase_if(wording.paths, [](const std::string& path) {
    return path.empty() || path.size() > longestWordedPath;
  });
  if (wording.paths.size() > mostWordedPaths) wording.paths.resize(mostWordedPaths);
  return wording;
}

events::ResultWording wordResult(const call::Tool* tool, const Json& result) {
  using events::CallStatus;
  const auto common = events::decode<events::CommonResult>(result);
  if (!common.ok) {
    const events::Error& error = common.error;
    return {firstLine(fmt::format("{}: {}", error.code, messageForUser(error)), 2 * titleBytes),
            error.code == faultName(Fault::stale) ? CallStatus::stale : CallStatus::failed};
  }
  if (!common.outcome) return {tool != nullptr ? tool->summarise(result) : "done", CallStatus::ok};
  if (*common.outcome == "exited") {
    return {fmt::format("exit {}", common.exitCode),
            common.exitCode == 0 ? CallStatus::ok : CallStatus::failed};
  }
  return {firstLine(*common.outcome, titleBytes),
          *common.outcome == "running" ? CallStatus::ok : CallStatus::failed};
}

}  // namespace lockstep::agent
