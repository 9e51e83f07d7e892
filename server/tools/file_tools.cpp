#include "server/tools/file_tools.hpp"

namespace lockstep::tools {
namespace {

class Look final : public call::Action {
 public:
  Look(LookingTool& tool, const call::Call& call, std::optional<workspace::RootedPath> path)
      : tool_(tool), call_(call), path_(std::move(path)) {}

  Task<Json> execute(const call::Consent& /*consent*/) override { return tool_.look(call_, path_); }

 private:
  LookingTool& tool_;
  const call::Call& call_;
  std::optional<workspace::RootedPath> path_;
};

}  // namespace

call::Toolset fileTools(edits::Files& files) {
  return {readFileTool(files), listFilesTool(files), searchTool(files), applyPatchTool(files),
          diagnosticsTool(files)};
}

Json describeState(const workspace::FileState& state) {
  Json result{{"digest", state.digest()},
              {"source", state.source == workspace::Source::buffer ? "buffer" : "disk"},
              {"dirty", state.dirty}};
  if (state.document) result.set("version", state.document->version);
  if (state.conflict) result.set("conflict", true);
  return result;
}

LookingTool::LookingTool(edits::Files& files, std::string verb, std::string name,
                         std::string description, std::string_view schema)
    : files_(files),
      verb_(std::move(verb)),
      spec_{std::move(name), std::move(description), Json::parse(schema), true} {}

Task<std::unique_ptr<call::Action>> LookingTool::prepare(const call::Call& call) {
  std::optional<workspace::RootedPath> path;
  if (const std::optional<std::string> given = JsonReader(call.arguments)["path"].optionalText()) {
    path = files_.resolve(*given);
  }
  co_await files_.recover(&call.session);
  auto action = std::make_unique<Look>(*this, call, path);
  action->intent.title = verb_ + " " + (path ? path->name : "the workspace");
  action->intent.paths.push_back(path ? path->name : ".");
  co_return action;
}

}  // namespace lockstep::tools
