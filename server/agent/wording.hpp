#pragma once

#include "server/call/tool.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::agent {

/// Null if there is none of that name.
const call::Tool* findTool(const call::Toolset& toolset, std::string_view name);

/// The tool's own words for a call, redacted and then cut to size. It may run on the pool.
events::CallWording wordCall(const call::Toolset& toolset, const std::string& name,
                             const Json& arguments, const secrets::Redactor& redactor);

/// Redact the result first. `tool` may be null.
events::ResultWording wordResult(const call::Tool* tool, const Json& result);

}  // namespace lockstep::agent
