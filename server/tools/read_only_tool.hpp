#pragma once

#include <memory>
#include <optional>

#include "server/call/tool.hpp"
#include "server/tools/place.hpp"
#include "server/view/view.hpp"

namespace lockstep::tools {

/// A tool that only looks, at the file or folder that `Arguments::path` names, or else at the whole
/// workspace. `Arguments` names its fields as an event does, and the schema has checked them.
template <typename Arguments>
class ReadOnlyTool : public call::Tool {
 public:
  const call::ToolSpec& spec() const final { return spec_; }

  events::CallWording describe(const Json& given) const final {
    const auto arguments = events::decode<Arguments>(given);
    events::CallWording wording{kind_, titleOf(arguments)};
    if (arguments.path) wording.paths.push_back(*arguments.path);
    return wording;
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) final {
    edits::Files& files = call.view.files;
    auto action = std::make_unique<Look>(*this, call);
    if (const std::optional<std::string>& path = action->arguments.path) {
      action->path = co_await findPlace(call, *path);
    }
    co_await files.writer.recover(&call.session);
    action->intent.title = verb_ + " " + (action->path ? action->path->name : "the workspace");
    action->intent.paths.push_back(action->path ? action->path->name : ".");
    co_return action;
  }

 protected:
  /// `verb` starts the title of an approval.
  ReadOnlyTool(events::CallKind kind, std::string verb, std::string name, std::string description,
               std::string_view schema)
      : kind_(kind),
        verb_(std::move(verb)),
        spec_{std::move(name), std::move(description), Json::parse(schema), true} {}

  virtual std::string titleOf(const Arguments& arguments) const = 0;
  virtual Task<call::Result> look(const call::Call& call, const Arguments& arguments,
                                  std::optional<Place> path) const = 0;

 private:
  struct Look final : call::Action {
    Look(const ReadOnlyTool& owner, const call::Call& made)
        : tool(owner), call(made), arguments(events::decode<Arguments>(made.arguments)) {}

    Task<call::Result> execute(const call::Consent& /*consent*/) override {
      return tool.look(call, arguments, path);
    }

    const ReadOnlyTool& tool;
    const call::Call& call;
    Arguments arguments;
    std::optional<Place> path;
  };

  events::CallKind kind_;
  std::string verb_;
  call::ToolSpec spec_;
};

}  // namespace lockstep::tools
