#include "server/extensions/foreign_tool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/async/scope.hpp"
#include "base/digest.hpp"
#include "base/text.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/review/review.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t longestToolName = 64;
constexpr size_t longestDescription = 4096;
constexpr size_t largestSchema = size_t{64} << 10;

Task<> endTracking(review::Review& review, review::CommandId command,
                   review::CommandReport& report) {
  const review::CommandEnd noEvidence;
  report = co_await review.endCommand(command, noEvidence);
}

class ForeignAction final : public call::Action {
 public:
  ForeignAction(const Program& program, ToolRunner run, std::string ownName, const call::Call& call)
      : program_(program), run_(std::move(run)), ownName_(std::move(ownName)), call_(call) {}

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    const ProgramSpec& spec = program_.spec();
    if (!spec.writesWorkspace && spec.permissions.write.empty()) {
      co_return co_await run_(ownName_, call_);
    }
    review::Review& review = program_.services().review;
    review::CommandStart start{.callId = call_.id, .command = call_.name};
    const review::CommandId watch =
        co_await review.beginCommand(call_.session, std::move(start), call_.stop);
    review::CommandReport report;
    call::Result result =
        co_await async::finally(run_(ownName_, call_), endTracking(review, watch, report));
    if (!report.createdProtected.empty())
      result.fields.set("createdProtected", report.createdProtected);
    co_return result;
  }

 private:
  const Program& program_;
  ToolRunner run_;
  std::string ownName_;
  const call::Call& call_;
};

class ForeignTool final : public call::Tool {
 public:
  ForeignTool(const Program& program, ToolRunner run, std::string ownName, call::ToolSpec spec)
      : program_(program),
        run_(std::move(run)),
        ownName_(std::move(ownName)),
        spec_(std::move(spec)) {}

  const call::ToolSpec& spec() const override { return spec_; }
  bool isForeign() const override { return true; }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    std::unique_ptr<call::Action> action = foreignAction(program_, run_, ownName_, call);
    action->intent.effect = policy::Effect::external;
    action->intent.title =
        fmt::format("Call {} with {}", spec_.name, plainLine(call.arguments.dump(), 300));
    action->intent.preview.arguments = call.arguments;
    co_return action;
  }

 private:
  const Program& program_;
  ToolRunner run_;
  std::string ownName_;
  call::ToolSpec spec_;
};

std::optional<std::string_view> faultOfListed(const Json& listed) {
  const Json& schema = listed["inputSchema"];
  if (listed["name"].text().empty()) return "it has no name";
  if (!schema.isNull() &&
      (!schema.isObject() || (schema.contains("type") && schema["type"] != "object"))) {
    return "its `inputSchema` does not describe an object";
  }
  if (schema.dump().size() > largestSchema) return "its `inputSchema` is over 64 KiB";
  return std::nullopt;
}

call::ToolSpec specOfListed(std::string name, const Json& listed) {
  Json schema = listed["inputSchema"];
  // Providers refuse the whole request over a schema that lacks these.
  schema.set("type", "object");
  schema.edit("properties").editMembers();
  makePlain(schema);
  const Json& description = listed[listed.contains("description") ? "description" : "title"];
  return {std::move(name), plainText(description.text(), longestDescription), std::move(schema)};
}

}  // namespace

std::string offeredName(const std::string& prefix, const std::string& ownName) {
  std::string name = prefix + identifierFrom(ownName);
  if (name.size() <= longestToolName && name == prefix + ownName) return name;
  const std::string mark = "_" + digestOf(ownName).substr(0, 6);
  return name.substr(0, longestToolName - mark.size()) + mark;
}

call::Toolset foreignTools(const Program& program, const Json::Array& listed, const ToolRunner& run,
                           std::vector<std::string>& warnings) {
  constexpr size_t mostWarnings = 8;
  const ProgramSpec& spec = program.spec();
  call::Toolset offered;
  std::set<std::string> names;
  for (const Json& one : listed) {
    if (offered.size() == maxForeignTools) {
      warnings.push_back(fmt::format("{} lists over {} tools. The rest are left out.", spec.label(),
                                     maxForeignTools));
      break;
    }
    const std::string& ownName = one["name"].text();
    std::string name = offeredName(spec.toolPrefix(), ownName);
    std::optional<std::string_view> fault = faultOfListed(one);
    if (!fault && !names.insert(name).second) fault = "it is listed twice";
    if (!fault) {
      call::ToolSpec tool = specOfListed(std::move(name), one);
      tool.program = plainLine(spec.name, 80);
      offered.push_back(std::make_shared<ForeignTool>(program, run, ownName, std::move(tool)));
    } else if (warnings.size() < mostWarnings) {
      warnings.push_back(fmt::format("{} lists a tool \"{}\" that is left out: {}.", spec.label(),
                                     plainLine(ownName, 80), *fault));
    }
  }
  return offered;
}

std::unique_ptr<call::Action> foreignAction(const Program& program, ToolRunner run,
                                            std::string ownName, const call::Call& call) {
  return std::make_unique<ForeignAction>(program, std::move(run), std::move(ownName), call);
}

}  // namespace lockstep::extensions
