#include "server/tools/tools.hpp"

namespace lockstep::tools {

call::Toolset builtInTools() {
  call::Toolset all;
  // Each names a function that the tool's own file defines.
#define LOCKSTEP_TOOL(make)                  \
  extern std::shared_ptr<call::Tool> make(); \
  all.push_back(make())
  LOCKSTEP_TOOL(readFileTool);
  LOCKSTEP_TOOL(listFilesTool);
  LOCKSTEP_TOOL(searchTool);
  LOCKSTEP_TOOL(applyPatchTool);
  LOCKSTEP_TOOL(diagnosticsTool);
  LOCKSTEP_TOOL(runCommandTool);
  LOCKSTEP_TOOL(fetchUrlTool);
  LOCKSTEP_TOOL(askUserTool);
  LOCKSTEP_TOOL(findSymbolTool);
  LOCKSTEP_TOOL(renameSymbolTool);
#undef LOCKSTEP_TOOL
  return all;
}

}  // namespace lockstep::tools
