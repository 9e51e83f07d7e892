#include "server/front/acp/messages.hpp"

#include <fmt/format.h>

#include <array>

#include "base/text.hpp"
#include "protocol/lsp_types.hpp"
#include "server/api/host.hpp"
#include "server/config/team.hpp"
#include "server/front/drafts.hpp"

namespace lockstep::acp {
namespace {

std::string fenced(std::string_view text, std::string_view language = {}) {
  std::string fence = "```";
  while (text.find(fence) != std::string_view::npos) fence += fence;
  return fmt::format("{0}{1}\n{2}{3}{0}", fence, language, text, text.ends_with('\n') ? "" : "\n");
}

Json textContent(std::string text) {
  return {{"type", "content"}, {"content", {{"type", "text"}, {"text", std::move(text)}}}};
}

Json namedValues(const JsonReader& list) {
  Json values = Json::object();
  for (const JsonReader& item : list.optionalItems())
    values.set(item["name"].text(), item["value"].text());
  return values;
}

/// A hunk of a unified diff, as the text before and after it.
Json hunkContent(const events::OfferedHunk& hunk, const Path& root) {
  std::string before;
  std::string after;
  bool inBody = false;
  for (const std::string_view line : split(hunk.diff, '\n')) {
    inBody = inBody || line.starts_with("@@");
    if (!inBody || line.empty()) continue;
    if (line[0] == ' ' || line[0] == '-') (before += line.substr(1)) += '\n';
    if (line[0] == ' ' || line[0] == '+') (after += line.substr(1)) += '\n';
  }
  if (!inBody) return nullptr;
  return diffContent(root / hunk.path, before, std::move(after));
}

}  // namespace

api::Prompt decodePrompt(const JsonReader& blocks) {
  api::Prompt prompt;
  for (const JsonReader& block : blocks.items()) {
    const size_t type = block["type"].oneOf({"text", "resource_link", "resource", "image"});
    if (type == 0) {
      prompt.text += block["text"].text();
      continue;
    }
    if (type == 3) {
      prompt.text += " [image] ";
      prompt.context.push_back({.image = block["data"].text()});
      continue;
    }
    const JsonReader resource = type == 1 ? block : block["resource"];
    const std::string& uri = resource["uri"].text();
    prompt.text += fmt::format(" {} ", uri);
    const std::optional<Path> path = protocol::pathOfUri(uri.substr(0, uri.find_first_of("#?")));
    // A file is read here, so that it comes with its digest and a secret stays one.
    if (path) {
      prompt.context.push_back({uri, path});
    } else if (resource["text"].present()) {
      prompt.text += fmt::format("\n{}\n", fenced(resource["text"].text()));
    } else if (resource["blob"].present()) {
      prompt.context.push_back({.uri = uri, .name = uri, .image = resource["blob"].text()});
    }
  }
  return prompt;
}

Json decodeMcpServers(const JsonReader& servers) {
  Json settings = Json::object();
  for (const JsonReader& server : servers.optionalItems()) {
    if (server["type"].json() == "sse") server["type"].reject("cannot be sse; use http or stdio");
    settings.set(server["name"].text(), server["url"].present()
                                            ? Json{{"url", server["url"].text()},
                                                   {"headers", namedValues(server["headers"])}}
                                            : Json{{"command", server["command"].text()},
                                                   {"args", server["args"].optionalTexts()},
                                                   {"env", namedValues(server["env"])}});
  }
  return settings;
}

Json modesOf(const config::Settings& settings, config::Mode current) {
  struct Offer {
    config::Mode mode;
    std::string_view name;
    std::string_view description;
  };
  constexpr std::array<Offer, 3> offers = {{
      {config::Mode::automatic, "Auto", "Only extra permissions ask"},
      {config::Mode::ask, "Ask", "Edits and commands ask"},
      {config::Mode::plan, "Plan", "Nothing is written"},
  }};
  Json modes{{"currentModeId", config::modeName(current)}};
  for (const auto& [mode, name, description] : offers) {
    if (config::capMode(settings.team, mode) != mode) continue;
    modes.edit("availableModes")
        .push({{"id", config::modeName(mode)}, {"name", name}, {"description", description}});
  }
  return modes;
}

Json chunkUpdate(std::string_view kind, std::string_view text) {
  return {{"sessionUpdate", kind}, {"content", {{"type", "text"}, {"text", text}}}};
}

Json imageBlock(const events::ContentPart& image) {
  return {{"type", "image"}, {"mimeType", image.mimeType}, {"data", image.data}};
}

Json noticeUpdate(std::string_view message) {
  return chunkUpdate("agent_message_chunk",
                     "\n\n" + fenced("Lockstep: " + printable(message)) + "\n\n");
}

Json verbatimContent(std::string_view text) { return textContent(fenced(printable(text))); }

std::string fencedDiff(std::string_view unified) { return fenced(printable(unified), "diff"); }

Json diffTextContent(std::string_view unified) { return textContent(fencedDiff(unified)); }

Json diffContent(const Path& path, const std::optional<std::string>& before, std::string after) {
  return {{"type", "diff"},
          {"path", path.string()},
          {"oldText", before},
          {"newText", std::move(after)}};
}

Json toolCallUpdate(const events::ToolRequested& requested, const Path& root) {
  Json locations = Json::array();
  for (const std::string& path : requested.wording.paths) {
    locations.push(Json::object().set("path", (root / path).lexically_normal().string()));
  }
  return {{"sessionUpdate", "tool_call"},
          {"toolCallId", requested.callId},
          {"title", printable(requested.wording.title)},
          {"kind", events::nameOf(requested.wording.kind)},
          {"status", "pending"},
          {"locations", std::move(locations)},
          {"rawInput", requested.arguments}};
}

Json draftCallUpdate(events::ToolRequested requested) {
  events::CallWording& wording = requested.wording;
  wording.title.insert(0, front::inTheDraft);
  wording.paths.clear();
  if (wording.kind == events::CallKind::edit) wording.kind = events::CallKind::other;
  return toolCallUpdate(requested, Path());
}

Json::Array resultContent(const events::ToolFinished& finished) {
  const auto result = events::decode<events::CommonResult>(finished.result);
  if (!result.ok) return {verbatimContent(result.error.message)};
  Json::Array images;
  for (const events::ContentPart& part : finished.content) {
    if (part.type != events::ContentType::image) continue;
    images.push_back({{"type", "content"}, {"content", imageBlock(part)}});
  }
  if (!result.outcome) return images;
  return {verbatimContent(fmt::format("{}\n[{}]", trim(result.output), finished.wording.summary))};
}

Json permissionRequest(const events::ApprovalRequested& question, const Path& root) {
  Json content = Json::array();
  content.push(verbatimContent(question.text()));
  const auto hunks = question.preview.hunks.value_or(std::vector<events::OfferedHunk>());
  bool hunksShowAll = !hunks.empty();
  for (const events::OfferedHunk& hunk : hunks) {
    Json shown = hunkContent(hunk, root);
    hunksShowAll = hunksShowAll && !shown.isNull();
    if (!shown.isNull()) content.push(std::move(shown));
  }
  if (const std::string diff = question.preview.diff.value_or(""); !hunksShowAll && !diff.empty()) {
    content.push(diffTextContent(diff));
  }
  Json options = Json::array();
  for (const events::Choice& choice : question.choices) {
    std::string_view kind = choice.answer == events::Answer::allow ? "allow_once" : "allow_always";
    if (choice.answer == events::Answer::deny) kind = "reject_once";
    options.push({{"optionId", events::nameOf(choice.answer)},
                  {"name", printable(choice.label)},
                  {"kind", kind}});
  }
  const std::string& callId = question.callId.empty() ? question.approvalId : question.callId;
  return {{"toolCall",
           {{"toolCallId", callId},
            {"title", printable(question.title)},
            {"content", std::move(content)}}},
          {"options", std::move(options)}};
}

}  // namespace lockstep::acp
