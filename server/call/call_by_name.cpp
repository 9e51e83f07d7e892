#include "server/call/call_by_name.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace lockstep::call {
namespace {

constexpr std::string_view callByNameSchema = R"({
  "type": "object",
  "properties": {
    "name": {"type": "string"},
    "arguments": {"type": "object", "additionalProperties": true,
                  "description": "As the tool's inputSchema describes them."}
  },
  "required": ["name"]
})";

class CallByName final : public Tool {
 public:
  const ToolSpec& spec() const override { return spec_; }

  Task<std::unique_ptr<Action>> prepare(const Call& call) override {
    throw Failure(Fault::unknownTool,
                  fmt::format("There is no further tool \"{}\". Use a name exactly as it was "
                              "given, and call the tools in your list directly.",
                              firstLine(call.arguments["name"].text(), 80)));
  }

 private:
  ToolSpec spec_{callByNameTool,
                 "Call a further tool that is not in your list, once a tool search or an update "
                 "has described it.",
                 Json::parse(callByNameSchema)};
};

}  // namespace

std::shared_ptr<Tool> makeCallByName() { return std::make_shared<CallByName>(); }

}  // namespace lockstep::call
