#pragma once

#include <string>

#include "base/files.hpp"
#include "protocol/json_reader.hpp"
#include "server/session/session.hpp"

/// ACP's shapes, to and from the session API's.
namespace lockstep::acp {

session::Prompt decodePrompt(const JsonReader& blocks);
/// In the shape of the setting `mcpServers`.
Json decodeMcpServers(const JsonReader& servers);

Json modesOf(const config::Settings& settings, config::Mode current);

/// A `*_chunk` update.
Json chunkUpdate(std::string_view kind, std::string_view text);
/// ACP has no notices, so one is set apart within the agent's message.
Json noticeUpdate(std::string_view message);
/// Tool content that shows the text as it is, whatever Markdown it holds.
Json verbatimContent(std::string_view text);
Json diffContent(const Path& path, const std::optional<std::string>& before, std::string after);

/// The `tool_call` update for the data of `tool.requested`.
Json toolCallUpdate(const Json& requested, const Path& root);
/// The tool content that shows a result, apart from its diffs.
Json::Array resultContent(const Json& result);
/// The params of `session/request_permission`, less the session, for `approval.requested`.
Json permissionRequest(const Json& question, const Path& root);

}  // namespace lockstep::acp
