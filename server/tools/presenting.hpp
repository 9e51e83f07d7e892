#pragma once

#include <optional>
#include <string>

#include "server/call/result_text.hpp"

/// The words for the results of the larger tools. See `Tool::present` and `Tool::summarise`.
namespace lockstep::tools {

/// It leaves out the diff, which the model wrote itself.
void presentPatch(call::ResultText& text);
/// A file that was moved counts once.
std::string summarisePatch(const Json& result);
void presentCommand(call::ResultText& text);
/// One line for each, as a compiler gives them.
void presentDiagnostics(const Json& diagnostics, call::ResultText& text);

/// For `Tool::summarise`: such as "1 file". A filter may have removed the list or the number.
std::string counted(const Json& listOrNumber, std::string_view one, std::string_view many);
/// Its size, if the result is an image's.
std::optional<std::string> summariseImage(const Json& result);

}  // namespace lockstep::tools
