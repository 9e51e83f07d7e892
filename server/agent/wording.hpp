#pragma once

#include "server/call/tool.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::agent {

/// Null if there is none of that name.
const call::Tool* findTool(const call::Toolset& toolset, std::string_view name);

/// The tool's own words for a call, redacted and then cut to size. It may run on the pool.
events::CallWording wordCall(const call::Toolset& toolset, const std::string& name,
                             const Json& arguments, const secrets::Redactor& redactor);

/// It goes by the result's members, since an extension may have changed them. Redact them first.
events::ResultWording wordResult(const Json& result);

}  // namespace lockstep::agent
