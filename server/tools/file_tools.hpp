#pragma once

#include <functional>
#include <memory>

#include "server/call/tool.hpp"
#include "server/edits/files.hpp"

namespace lockstep::tools {

/// The files must outlive the tools.
call::Toolset fileTools(edits::Files& files);

std::shared_ptr<call::Tool> readFileTool(edits::Files& files);
std::shared_ptr<call::Tool> listFilesTool(edits::Files& files);
std::shared_ptr<call::Tool> searchTool(edits::Files& files);
std::shared_ptr<call::Tool> applyPatchTool(edits::Files& files);
std::shared_ptr<call::Tool> diagnosticsTool(edits::Files& files);

/// `digest`, `source`, `dirty`, and where they apply `version` and `conflict`.
Json describeState(const workspace::FileState& state);

/// A tool that only looks, at the file or folder that its `path` argument names, or else at the
/// whole workspace.
class LookingTool : public call::Tool {
 public:
  const call::ToolSpec& spec() const override { return spec_; }
  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override;

  virtual Task<Json> look(const call::Call& call, std::optional<workspace::RootedPath> path) = 0;

 protected:
  /// `verb` starts the title of an approval.
  LookingTool(edits::Files& files, std::string verb, std::string name, std::string description,
              std::string_view schema);

  edits::Files& files() const { return files_; }

 private:
  edits::Files& files_;
  std::string verb_;
  call::ToolSpec spec_;
};

}  // namespace lockstep::tools
