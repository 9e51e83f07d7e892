#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/events/event.hpp"

/// The checks on what a target sends home. It may have been taken over by the code that it runs.
namespace lockstep::targets {

/// The most that one file may have, if it is to come home.
inline constexpr size_t largestReturnedFile = size_t{32} << 20;
/// For all that one turn sends home: events, output and files.
inline constexpr size_t mostBytesInTurn = size_t{512} << 20;

/// Relative, and with no empty, `.` or `..` part.
bool isPlainPath(std::string_view path);
/// Whether git or Lockstep itself would act on it, before any review.
bool isControlPath(std::string_view path);
/// Where the link at that plain path leads, from the root. Nothing if it could lead outside.
std::optional<std::string> placeOfLink(std::string_view path, std::string_view target);

/// Throws `denied` unless the event is one that a turn's work logs, and names only plain paths. The
/// rest, such as a merge, a new mode or a grant for this session, would be obeyed at home.
void requireOwnWork(const events::Event& event, const std::string& sessionId);
/// Throws `denied` unless its time has the log's form and it belongs to that turn.
void requireInTurn(const events::Event& event, const std::string& turnId);

}  // namespace lockstep::targets
