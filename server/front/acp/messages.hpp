#pragma once

#include <string>

#include "base/files.hpp"
#include "protocol/json_reader.hpp"
#include "server/api/host.hpp"
#include "server/events/calls.hpp"

/// ACP's shapes, to and from the session API's.
namespace lockstep::acp {

api::Prompt decodePrompt(const JsonReader& blocks);
/// In the shape of the setting `mcpServers`.
Json decodeMcpServers(const JsonReader& servers);

Json modesOf(const config::Settings& settings, config::Mode current);

/// A `*_chunk` update.
Json chunkUpdate(std::string_view kind, std::string_view text);
Json imageBlock(const events::ContentPart& image);
/// ACP has no notices, so one is set apart within the agent's message.
Json noticeUpdate(std::string_view message);
/// Tool content that shows the text as it is, whatever Markdown it holds.
Json verbatimContent(std::string_view text);
/// A unified diff as Markdown, and as tool content. A client takes neither for an edit of a file.
std::string fencedDiff(std::string_view unified);
Json diffTextContent(std::string_view unified);
Json diffContent(const Path& path, const std::optional<std::string>& before, std::string after);

Json toolCallUpdate(const events::ToolRequested& requested, const Path& root);
/// For a call in a draft. It has no locations and is no edit, as the user's files are not touched.
Json draftCallUpdate(events::ToolRequested requested);
/// The tool content that shows a result, apart from its diffs.
Json::Array resultContent(const events::ToolFinished& finished);
/// The params of `session/request_permission`, less the session.
Json permissionRequest(const events::ApprovalRequested& question, const Path& root);

}  // namespace lockstep::acp
