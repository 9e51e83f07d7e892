#include "server/cli/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/commands/commands.hpp"
#include "server/config/check.hpp"
#include "server/extensions/extensions.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/model/live_check.hpp"
#include "server/model/models.hpp"
#include "server/secrets/redactor.hpp"
#include "server/session/project.hpp"
#include "server/targets/checks.hpp"

namespace lockstep::cli {
namespace {

using config::Check;

struct Diagnosis {
  std::vector<Check> checks;
  Json sandbox;
  /// `{key, value, origin}` for each setting that is not at its default.
  Json::Array settings;
};

std::vector<Check> settingsChecks(const Context& context) {
  std::vector<Check> checks;
  checks.reserve(context.settings.errors.size() + context.settings.warnings.size());
  for (const std::string& error : context.settings.errors) {
    checks.push_back(
        {"settings", Check::Status::fault, error, "Mend it. Until then nothing runs."});
  }
  for (const std::string& warning : context.settings.warnings) {
    checks.push_back({"settings", Check::Status::warning, warning});
  }
  if (checks.empty()) {
    checks.push_back(
        {"settings", Check::Status::ok,
         fmt::format("Yours are read from {}.", (context.paths.config / "config.json").string())});
  }
  return checks;
}

Check stateCheck(const config::Paths& paths) {
  const Path probe = paths.state / "doctor.tmp";
  try {
    writePrivateFile(probe, "probe", Durability::cached);
    std::filesystem::remove(probe);
    return {"state", Check::Status::ok, fmt::format("Logs are kept in {}.", paths.state.string())};
  } catch (const Failure& failure) {
    return {"state", Check::Status::fault, failure.what(),
            "Make that folder writable, or set LOCKSTEP_HOME to one that is."};
  }
}

void listOrigins(const Json& values, const std::string& prefix, const config::Settings& settings,
                 Json::Array& into) {
  for (const auto& [name, value] : values.members()) {
    const std::string key = prefix + name;
    const auto origin = settings.origins.find(key);
    if (origin == settings.origins.end()) {
      listOrigins(value, key + ".", settings, into);
      continue;
    }
    // People paste this output into bug reports, and these hold credentials.
    const bool secret = key.find(".headers.") != std::string::npos ||
                        key.find(".env.") != std::string::npos || name == "apiKey" ||
                        name == "apiKeyCommand" || name == "httpProxy" || name == "url" ||
                        name == "args" || name == "clientSecret";
    into.push_back(
        {{"key", key}, {"value", secret ? Json("[hidden]") : value}, {"origin", origin->second}});
  }
}

Task<Diagnosis> examine(const Context& context, bool live) {
  const std::vector<Path> roots = {context.root};
  session::Project project(context.paths, context.settings, roots);
  Diagnosis diagnosis{.checks = settingsChecks(context)};
  diagnosis.checks.push_back(stateCheck(context.paths));
  const std::vector<Check> sandbox = co_await project.view().commands.checks();
  std::vector<Check> model = co_await project.models().check();
  if (live && context.settings.errors.empty() && model.front().status != Check::Status::fault) {
    const std::vector<Check> tried =
        co_await model::checkLive(project.models(), context.settings.effort);
    model.insert(model.end(), tried.begin(), tried.end());
  }
  const std::vector<Check> extensions = co_await project.extensions().checks();
  const std::vector<Check> elsewhere =
      targets::checkTargets(context.settings, project.view().files.untrusted());
  for (const auto* more : {&sandbox, &std::as_const(model), &extensions, &elsewhere}) {
    diagnosis.checks.insert(diagnosis.checks.end(), more->begin(), more->end());
  }
  const commands::Status status = co_await project.view().commands.status();
  diagnosis.sandbox = events::encode(status.report());
  listOrigins(context.settings.values, {}, context.settings, diagnosis.settings);
  for (Json& setting : diagnosis.settings) project.redactor().redact(setting);
  co_await project.shutdown();
  co_return diagnosis;
}

std::string_view statusName(Check::Status status) {
  if (status == Check::Status::ok) return "ok";
  return status == Check::Status::warning ? "warning" : "fault";
}

void printDiagnosis(const Diagnosis& diagnosis) {
  terminal::Terminal out(stdout);
  for (const Check& check : diagnosis.checks) {
    terminal::Style style =
        check.status == Check::Status::ok ? terminal::Style::green : terminal::Style::yellow;
    if (check.status == Check::Status::fault) style = terminal::Style::red;
    out.write(fmt::format("{:<9}", statusName(check.status)), style);
    out.write(check.name + ": ", terminal::Style::bold);
    out.write(check.detail + "\n");
    if (!check.fix.empty())
      out.line(fmt::format("{:<9}fix: {}", "", check.fix), terminal::Style::cyan);
  }
  if (!diagnosis.settings.empty())
    out.line("\nSettings that are not at their defaults:", terminal::Style::bold);
  for (const Json& setting : diagnosis.settings) {
    out.write(
        fmt::format("  {} = {}", setting["key"].text(), firstLine(setting["value"].dump(), 200)));
    out.write(fmt::format("  from {}\n", setting["origin"].text()), terminal::Style::dim);
  }
}

}  // namespace

int runDoctor(const Context& context, bool json, bool live) {
  const Diagnosis diagnosis = async::run(examine(context, live));
  const bool healthy =
      std::none_of(diagnosis.checks.begin(), diagnosis.checks.end(),
                   [](const Check& check) { return check.status == Check::Status::fault; });
  if (!json) {
    printDiagnosis(diagnosis);
    return healthy ? 0 : 1;
  }
  Json report{{"ok", healthy}, {"version", LOCKSTEP_VERSION}};
  for (const Check& check : diagnosis.checks) {
    Json entry{
        {"name", check.name}, {"status", statusName(check.status)}, {"detail", check.detail}};
    if (!check.fix.empty()) entry.set("fix", check.fix);
    report.edit("checks").push(std::move(entry));
  }
  report.set("sandbox", diagnosis.sandbox).set("settings", diagnosis.settings);
  fmt::print("{}\n", report.dumpIndented());
  return healthy ? 0 : 1;
}

}  // namespace lockstep::cli
