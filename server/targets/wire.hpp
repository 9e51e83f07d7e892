#pragma once

#include <string_view>

#include "protocol/peer.hpp"
#include "server/session/recorder.hpp"

/// What home and a worker say to each other. Home asks:
///
///     copy/start {name, pod, allowances}       makes the folder
///     copy/files {files, secrets}              writes to it
///     copy/prepare {commands}                  commits the files, and runs the set-up commands
///     copy/work {kind, name, arguments, ...}   does a turn's work, and writes the log meanwhile
///     copy/read {wanted: [{digest, path}]}     gives content, as much as fits one message
///     copy/respond, copy/answer                pass on the user's answers
///
/// Both logs are the same, line for line. Whichever side is writing sends each line as `copy/line`.
/// While the worker writes, it also sends `copy/delta`, and home sends `copy/record` for each event
/// of its own and `copy/cancel`.
namespace lockstep::targets {

/// The role that makes `lockstep --far` a worker.
inline constexpr std::string_view workerRole = "copy";
/// About how much content goes in one message.
inline constexpr size_t batchBytes = size_t{1} << 20;

/// Answers with `{result}` or `{error}`, so that a failure keeps its fault and its details.
void answerOn(protocol::Peer& peer, std::string method, protocol::Peer::RequestHandler handler);
/// The result of such an answer, or else it throws the error.
Json unwrapAnswer(Json answer);

/// With its large strings read back in. The receiver's log takes them out again, just as this did.
Json encodeLine(const journal::Log& log, events::Event event, const std::string& hash);

}  // namespace lockstep::targets
