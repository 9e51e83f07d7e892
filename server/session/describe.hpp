#pragma once

#include <string>
#include <vector>

#include "protocol/json.hpp"

/// Events in words, for the front ends that show plain text.
namespace lockstep::session {

/// The string, or a note of its size if the log keeps it apart.
std::string textOf(const Json& value);

/// The paths that a call's arguments name.
std::vector<std::string> pathsOfCall(const Json& arguments);

/// One line, such as "Read src/a.c" or "Run make".
std::string describeCall(const std::string& name, const Json& arguments);

/// One line, such as "exit 1" or "stale: the file has changed".
std::string describeResult(const Json& result);

/// Whether the tool failed, or the command did.
bool isFailedResult(const Json& result);

/// The data of `approval.requested`: its title, why it asks, and the whole command.
std::string describeQuestion(const Json& data);

}  // namespace lockstep::session
