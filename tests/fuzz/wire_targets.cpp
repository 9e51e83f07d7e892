// What arrives from a client, a provider or a command's connection.

#include "base/text.hpp"
#include "protocol/framing.hpp"
#include "protocol/schema.hpp"
#include "sandbox/network/egress_request.hpp"
#include "server/agent/coercion.hpp"
#include "server/config/decode.hpp"
#include "server/config/mcp_file.hpp"
#include "server/config/schema.hpp"
#include "server/extensions/mcp/content.hpp"
#include "server/extensions/mcp/elicitation.hpp"
#include "server/extensions/mcp/oauth/wire.hpp"
#include "server/extensions/mcp/prompts.hpp"
#include "server/extensions/mcp/resources.hpp"
#include "server/extensions/mcp/stateless.hpp"
#include "server/http/sse.hpp"
#include "server/model/decoder.hpp"
#include "server/model/encoder.hpp"
#include "server/model/proxy_request.hpp"
#include "server/model/published_facts.hpp"
#include "server/model/tool_schema.hpp"
#include "server/model/written_call.hpp"
#include "tests/fuzz/targets.hpp"

namespace lockstep::fuzz {
namespace {

std::string framesOf(std::string_view input, protocol::Framing framing, size_t chunk) {
  protocol::FrameDecoder decoder(framing, 500);
  std::string seen;
  for (size_t at = 0; at < input.size(); at += chunk) {
    decoder.feed(input.substr(at, chunk));
    while (const auto frame = decoder.next()) seen += frame->problem ? "!" : frame->body + "|";
  }
  return seen;
}

std::string eventsOf(std::string_view input, size_t chunk) {
  http::SseParser parser;
  std::string seen;
  const auto keep = [&](const http::SseEvent& event) {
    seen.append(event.type).append("|").append(event.data).append("|");
  };
  for (size_t at = 0; at < input.size(); at += chunk) parser.feed(input.substr(at, chunk), keep);
  parser.finish(keep);
  return seen;
}

/// The body and what follows it, or "!" if it is refused.
std::string bodyOf(const HttpHead& head, std::string_view input, size_t chunk) {
  HttpBodyDecoder decoder(head);
  std::string body;
  std::string unread;
  const bool valid = accepts([&] {
    for (size_t at = 0; at < input.size(); at += chunk) {
      unread += input.substr(at, chunk);
      body += decoder.take(unread);
    }
  });
  return valid ? body + (decoder.complete() ? "|" : "?") + unread : "!";
}

/// Whatever a provider sends must survive the log, and go back to it in the next request.
void decodeAndReplay(model::Api api, std::string_view input) {
  const auto decoder = model::makeDecoder(api);
  decoder->feed(input);
  decoder->close();
  if (decoder->error() || !decoder->ended()) return;
  const model::Target target{{.name = "p", .api = api}, "m"};
  const std::string logged =
      lockstep::events::encode(decoder->reply(target).message.toEvent()).dump();
  require(accepts([&] {
    const auto message = model::AssistantMessage::fromEvent(
        lockstep::events::decode<lockstep::events::ModelMessage>(Json::parse(logged)));
    std::vector<model::Message> messages = {model::UserMessage{"Go"}, message};
    for (const model::ToolCall& call : message.toolCalls) {
      require(!call.id.empty() && call.arguments.isObject());
      messages.emplace_back(model::ToolResult{call.id, "{}"});
    }
    Json::parse(model::encodeRequest(target, {.messages = messages}).dump());
  }));
}

void decodeAsSettings(const Json& value) {
  for (const protocol::SchemaIssue& issue : config::checkSettings(value)) {
    if (!issue.unknownMember) return;
  }
  config::Settings settings;
  settings.values = value;
  config::decodeValues(settings, {.home = "/home/user"}, "/project");
}

void readAsProviderData(const Json& value) {
  model::ProviderError::from(value).isOverflow();
  model::readModelList(value);
  model::readModelsDev(value, {"openai"});
  for (const char* name : {"claude", "gemini"}) {
    const Json schema = model::adaptTool({"f", "", value}, {{}, name}).inputSchema;
    require(schema["type"] == "object" && !schema.contains("anyOf"));
  }
}

std::string reasoningSplit(std::string_view input, size_t chunk) {
  model::InlineReasoning splitter;
  std::string text;
  std::string reasoning;
  for (size_t at = 0; at < input.size(); at += chunk)
    splitter.feed(input.substr(at, chunk), text, reasoning);
  splitter.finish(text, reasoning);
  return reasoning + "|" + text;
}

void readAsMcp(const Json& value, std::string_view text) {
  accepts([&] { extensions::expansionOfPrompt("p", value); });
  accepts([&] { extensions::attachedResource("r", value.items()); });
  accepts([&] { extensions::valueOfAnswer(value, text); });
  for (const extensions::McpPrompt& prompt : extensions::decodePrompts("p", value.items()))
    accepts([&] { prompt.bind(text); });
  std::vector<std::string> notes;
  Json::Array tools = value.items();
  extensions::takeMirroredArguments(tools, notes);
  extensions::findMentions(text, "s", notes);
  config::parseMcpFile(value.dump(), ".mcp.json", notes);

  namespace oauth = extensions::oauth;
  oauth::Challenge::parse(text);
  oauth::decodeForm(text);
  const oauth::Form form = {{"value", std::string(text)}};
  require(oauth::decodeForm(oauth::encodeForm(form))["value"] == text);
}

}  // namespace

void frames(std::string_view input) {
  for (const auto framing : {protocol::Framing::headers, protocol::Framing::lines}) {
    require(framesOf(input, framing, 3) == framesOf(input, framing, input.size()));
  }
}

void json(std::string_view input) {
  const auto [first, second] = parts<2>(input);
  const Json value = Json::parse(first, Json::Dialect::relaxed);
  const std::optional<Json> again = Json::tryParse(value.dump());
  require(again && again->dump() == value.dump());
  accepts([&] { extensions::fieldsOfMcpResult(value); });
  readAsMcp(value, second);
  accepts([&] { decodeAsSettings(value); });
  readAsProviderData(value);
  Json arguments = Json::parse(second);
  protocol::checkSchema(value, arguments);
  agent::coerceArguments(value, arguments);
}

void sse(std::string_view input) { require(eventsOf(input, 1) == eventsOf(input, input.size())); }

void reply(std::string_view input) {
  require(reasoningSplit(input, 1) == reasoningSplit(input, input.size()));
  const model::ToolDefinition tool{"f"};
  model::endsWithWrittenCall(input, {&tool, 1});
  model::ProviderError::fromText(std::string(input));
  for (const auto api : {model::Api::chat, model::Api::responses, model::Api::anthropic}) {
    accepts([&] { decodeAndReplay(api, input); });
  }
}

void httpRequest(std::string_view input) {
  const size_t end = input.find("\r\n\r\n");
  const HttpHead head = HttpHead::parse(input.substr(0, end));
  require(!head.chunked || head.bodyBytes == 0);
  const std::string_view rest = end == std::string_view::npos ? "" : input.substr(end + 4);
  require(bodyOf(head, rest, 1) == bodyOf(head, rest, rest.size()));
}

void proxy(std::string_view input) {
  accepts([&] { model::ProxyRequest::from(HttpHead::parse(input)); });
  const auto request = sandbox::EgressRequest::parse(input);
  const std::string passedOn = request.forwarded(true, {});
  require(accepts([&] {
    const auto next = sandbox::EgressRequest::parse(passedOn.substr(0, passedOn.find("\r\n\r\n")));
    require(next.target == request.target && next.authorization.empty());
    require(request.tunnel || (next.head.bodyBytes == request.head.bodyBytes &&
                               next.head.chunked == request.head.chunked));
  }));
}

}  // namespace lockstep::fuzz
