#pragma once

#include "server/call/result_text.hpp"

/// The text that a model is shown for the results of the larger tools. See `Tool::present`.
namespace lockstep::tools {

/// It leaves out the diff, which the model wrote itself.
void presentPatch(call::ResultText& text);
void presentCommand(call::ResultText& text);
/// One line for each, as a compiler gives them.
void presentDiagnostics(const Json& diagnostics, call::ResultText& text);

/// Enough of a digest for `apply_patch`.
inline std::string shortDigest(const Json& digest) { return digest.text().substr(0, 12); }

}  // namespace lockstep::tools
