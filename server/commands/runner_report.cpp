#include "server/commands/runner_report.hpp"

#include <unistd.h>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "server/review/test_script.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::commands {

std::string RunnerReport::wrap(const std::string& command, const config::Settings& settings) {
  const review::TestScript script(command,
                                  JsonReader(settings.values)["testCommands"].optionalTexts());
  if (script.runners().empty()) return command;
  const std::string name = ".lockstep-tests-" + randomHex(8);
  const std::optional<std::string> reporting = script.reportingTo(name);
  if (reporting) fileName_ = name;
  return reporting.value_or(command);
}

std::vector<events::RunnerExit> RunnerReport::collect(const Path& temporary) const {
  constexpr uint64_t longestReport = uint64_t{16} << 10;
  if (fileName_.empty()) return {};
  try {
    const std::optional<tree::Folder> folder = tree::Folder::open(temporary, "");
    const std::optional<tree::Stamp> stamp = folder ? folder->stamp(fileName_) : std::nullopt;
    if (!folder || !stamp || stamp->kind() != tree::Kind::file) return {};
    const std::optional<std::string> report = folder->read(fileName_, *stamp, longestReport);
    ::unlinkat(folder->fd(), fileName_.c_str(), 0);
    return review::TestScript::parseReport(report.value_or(""));
  } catch (const Failure&) {
    return {};  // The verdict is then `unknown`.
  }
}

}  // namespace lockstep::commands
