#pragma once

#include <string>
#include <vector>

#include "server/call/tool.hpp"

/// What a model is shown of a call's result. It is logged beside the result, so that every later
/// request repeats it exactly, whichever release sends that request.
namespace lockstep::agent {

/// How many bytes of text each result of one step may have. All of them together either fit what
/// is left of the room, or are few enough for a compaction to keep, so that the model sees them.
size_t resultBytesFor(int64_t roomTokens, int64_t usedTokens, size_t calls);

/// The places, such as `files[0].mode`, of the arguments that the schema does not name.
std::vector<std::string> unknownArguments(const Json& schema, const Json& arguments);

/// `result` is redacted and filtered, and `own` is the content that the tool made, if any. Text
/// that does not fit loses its middle, and is kept whole in a file. Empty if the model is to be
/// shown the result's JSON. It may run on the pool.
events::Content contentForModel(const call::Tool* tool, const call::Call& call, const Json& result,
                                events::Content own, const Path& sessionFolder);

}  // namespace lockstep::agent
