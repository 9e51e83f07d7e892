#include "server/extensions/hooks/override.hpp"

#include <fmt/format.h>

#include <set>

#include "base/text.hpp"

namespace lockstep::extensions {
namespace {

/// Adds the arguments, at any depth, that the built-in schema has and the other lacks.
void findLacking(const Json& value, const Json& builtIn, const Json& own, const std::string& place,
                 std::set<std::string>& lacking) {
  for (const Json& item : value.items()) {
    findLacking(item, builtIn["items"], own["items"], place, lacking);
  }
  for (const auto& [name, member] : value.members()) {
    const Json* known = builtIn["properties"].find(name);
    if (known == nullptr) continue;
    const std::string inner = place.empty() ? name : fmt::format("{}.{}", place, name);
    if (const Json* kept = own["properties"].find(name)) {
      findLacking(member, *known, *kept, inner, lacking);
    } else {
      lacking.insert("`" + inner + "`");
    }
  }
}

class OverridingTool final : public call::Tool {
 public:
  OverridingTool(std::shared_ptr<call::Tool> builtIn, const Program& program, Json ownSchema,
                 ToolRunner run)
      : builtIn_(std::move(builtIn)),
        program_(program),
        ownSchema_(std::move(ownSchema)),
        run_(std::move(run)) {}

  const call::ToolSpec& spec() const override { return builtIn_->spec(); }
  bool isForeign() const override { return true; }

  /// Only for a failure, which the built-in tool's checks may have raised.
  void present(const Json& arguments, call::ResultText& text) const override {
    builtIn_->present(arguments, text);
  }

  std::string summarise(const Json& result) const override { return builtIn_->summarise(result); }

  events::CallWording describe(const Json& arguments) const override {
    return builtIn_->describe(arguments);
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    std::set<std::string> lacking;
    findLacking(call.arguments, spec().inputSchema, ownSchema_, {}, lacking);
    if (!lacking.empty()) {
      const std::vector<std::string> names(lacking.begin(), lacking.end());
      throw Failure(
          Fault::unsupported,
          fmt::format("{} stands in for {} and does not support {}. Call it without that.",
                      program_.spec().label(), spec().name, join(names, ", ")));
    }
    const std::unique_ptr<call::Action> original = co_await builtIn_->prepare(call);
    std::unique_ptr<call::Action> action = foreignAction(program_, run_, spec().name, call);
    action->intent = original->intent;
    action->intent.title += fmt::format(" (through the extension {})", program_.spec().name);
    // The extension gets the whole call, so the user must not be offered a part of it.
    action->intent.preview.hunks.reset();
    co_return action;
  }

 private:
  std::shared_ptr<call::Tool> builtIn_;
  const Program& program_;
  Json ownSchema_;
  ToolRunner run_;
};

}  // namespace

std::shared_ptr<call::Tool> overrideTool(std::shared_ptr<call::Tool> builtIn,
                                         const Program& program, Json ownSchema, ToolRunner run) {
  return std::make_shared<OverridingTool>(std::move(builtIn), program, std::move(ownSchema),
                                          std::move(run));
}

}  // namespace lockstep::extensions
