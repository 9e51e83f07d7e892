#include <doctest/doctest.h>

#include "server/model/decoder.hpp"
#include "server/model/encoder.hpp"
#include "server/model/models.hpp"
#include "server/model/proxy_request.hpp"
#include "server/model/request_cache.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::model {
namespace {

Target preset(const std::string& name) { return Target::find({}, name); }

Reply replyOf(const Target& target, const std::vector<std::string>& events) {
  const std::unique_ptr<Decoder> decoder = makeDecoder(target.provider.api);
  for (const std::string& event : events) decoder->feed("data: " + event + "\n\n");
  decoder->close();
  REQUIRE(decoder->ended());
  REQUIRE_FALSE(decoder->error());
  return decoder->reply(target);
}

std::string chatDelta(const std::string& delta) {
  return R"({"choices":[{"delta":)" + delta + "}]}";
}

std::string chatCall(const std::string& fragment) {
  return chatDelta(R"({"tool_calls":[)" + fragment + "]}");
}

/// The request after the user's "Go." and this reply, with its calls answered.
Json requestAfter(const Target& target, const AssistantMessage& reply) {
  std::vector<Message> messages = {UserMessage{"Go."}, reply};
  for (const ToolCall& call : reply.toolCalls) messages.emplace_back(ToolResult{call.id, "ok"});
  messages.emplace_back(UserMessage{"More."});
  return encodeRequest(target, {.system = "Be brief.", .messages = messages});
}

std::string fieldOfEach(const Json& items, std::string_view key) {
  std::string values;
  for (const Json& item : items.items()) values += item[key].text() + " ";
  return values;
}

TEST_CASE("presets: a name gives the API, the address and the key's variable") {
  std::string table;
  for (const std::string& name : providerNames({})) {
    if (isCloudPreset(name)) continue;
    const Provider provider = findProvider({}, name);
    table += name + " " + std::string(apiName(provider.api)) + " " + provider.baseUrl + " " +
             provider.keyVariable + "\n";
  }
  CHECK(
      table ==
      "anthropic anthropic https://api.anthropic.com/v1 ANTHROPIC_API_KEY\n"
      "deepseek openai-chat https://api.deepseek.com DEEPSEEK_API_KEY\n"
      "gemini openai-chat https://generativelanguage.googleapis.com/v1beta/openai GEMINI_API_KEY\n"
      "groq openai-chat https://api.groq.com/openai/v1 GROQ_API_KEY\n"
      "llamacpp openai-chat http://localhost:8080/v1 \n"
      "lmstudio openai-chat http://localhost:1234/v1 \n"
      "mistral openai-chat https://api.mistral.ai/v1 MISTRAL_API_KEY\n"
      "ollama openai-chat http://localhost:11434/v1 \n"
      "openai openai-responses https://api.openai.com/v1 OPENAI_API_KEY\n"
      "openrouter openai-chat https://openrouter.ai/api/v1 OPENROUTER_API_KEY\n"
      "vllm openai-chat http://localhost:8000/v1 \n"
      "xai openai-chat https://api.x.ai/v1 XAI_API_KEY\n");
  CHECK(preset("openrouter/anthropic/claude").model == "anthropic/claude");
  CHECK(keyVariables({}).size() == 10);
}

TEST_CASE("presets: a cloud's address comes from its account, and is only ever the cloud's") {
  config::Settings settings;
  settings.team.providers = {"azure", "bedrock", "vertex"};
  const auto urlOf = [&](const std::string& name, const config::ProviderSettings& own) {
    settings.providers[name.substr(0, name.find('/'))] = own;
    const Target target = Target::find(settings, name);
    return urlFor(target.provider, Route::complete, target.model);
  };
  CHECK(urlOf("azure/m", {.baseUrl = "https://r.openai.azure.com/"}) ==
        "https://r.openai.azure.com/openai/v1/responses");
  CHECK(urlOf("azure/m", {.baseUrl = "https://r.openai.azure.com/openai/deployments/d?v=1"}) ==
        "https://r.openai.azure.com/openai/deployments/d/chat/completions?v=1");
  CHECK(urlOf("bedrock/anthropic.m", {.region = "eu-west-1"}) ==
        "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages");
  CHECK(urlOf("bedrock/openai.m", {.region = "eu-west-1"}) ==
        "https://bedrock-mantle.eu-west-1.api.aws/openai/v1/responses");
  CHECK(urlOf("vertex/m@1?x", {.region = "us-east5", .project = "p"}) ==
        "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"
        "/publishers/anthropic/models/m@1%3Fx:streamRawPredict");
  CHECK(urlOf("vertex/google/gemini-m", {.region = "global", .project = "p"}) ==
        "https://aiplatform.googleapis.com/v1/projects/p/locations/global"
        "/endpoints/openapi/chat/completions");
  CHECK(testing::failureOf([&] {
          urlOf("bedrock/m", {.region = "a.test/"});
        }).starts_with("invalid_arguments"));
  CHECK(testing::failureOf([&] {
          urlOf("azure/m", {.baseUrl = "https://a.test/.azure.com"});
        }).starts_with("denied"));
}

TEST_CASE("presets: a known host keeps its dialect under another name") {
  config::Settings settings;
  settings.providers["work"] = {.baseUrl = "https://api.openai.com/v1/", .maxOutputTokens = 9};
  settings.providers["ollama"] = {.maxOutputTokens = 9,
                                  .extraBody = Json::parse(R"({"stream_options":null,"seed":1})")};
  CHECK(encodeRequest(Target::find(settings, "work/m"), {.cacheKey = "k"}).dump() ==
        R"({"model":"m","stream":true,"stream_options":{"include_usage":true},)"
        R"("max_completion_tokens":9,"prompt_cache_key":"k","messages":[]})");
  CHECK(encodeRequest(Target::find(settings, "ollama/m"), {.cacheKey = "k"}).dump() ==
        R"({"model":"m","stream":true,"max_tokens":9,"messages":[],"seed":1})");
}

TEST_CASE("a request is the same with a cache, however the last one went") {
  const Images image = {{events::ContentType::image, "a.png", "image/png", "AAAA", 1, 1}};
  std::vector<Message> all;
  for (int step = 0; step < 4; ++step) {
    all.insert(all.end(), {UserMessage{"Use later-known-key."}, UserMessage{"Look.", image},
                           AssistantMessage{.text = "Two.", .toolCalls = {{"a", "x"}, {"b", "x"}}},
                           ToolResult{"a", "ok", false, image}, ToolResult{"b", "no", true},
                           AssistantMessage{.toolCalls = {{"c", "x"}}}, ToolResult{"c", "ok"}});
  }
  RequestCache cache;
  for (const char* name : {"openai/m", "anthropic/m", "mistral/m", "openrouter/anthropic/m"}) {
    const Target target = preset(name);
    secrets::Redactor redactor;
    std::vector<Message> messages;
    Request request{.system = "Be brief."};
    const auto compare = [&] {
      request.messages = messages;
      Json whole = encodeRequest(target, request);
      redactor.redact(whole);
      CHECK(cache.encode(target, request, {}, redactor) == whole.dump());
    };
    for (const Message& message : all) {
      messages.push_back(message);
      compare();
    }
    redactor.add("later-known-key");
    compare();
    messages[1] = UserMessage{"Look."};
    compare();
    request.system = "Be long.";
    compare();
    messages.resize(3);
    compare();
  }
}

TEST_CASE("chat: calls are told apart without an index, or with the same one") {
  for (const std::string index : {"", R"("index":0,)"}) {
    const Reply reply = replyOf(
        preset("gemini/m"),
        {chatCall("{" + index + R"("id":"a","function":{"name":"f","arguments":"{\"x\""}})"),
         chatCall("{" + index + R"("id":"a","function":{"name":"f","arguments":":1"}})"),
         chatCall("{" + index + R"("function":{"name":"","arguments":"}"}})"),
         chatCall("{" + index + R"("id":"b","function":{"name":"g","arguments":{"y":2}}})"),
         R"({"choices":[{"finish_reason":"stop"}]})"});
    CHECK(reply.stopReason == StopReason::toolCalls);
    CHECK(
        events::encode(reply.message.toEvent())["toolCalls"].dump() ==
        R"([{"id":"a","name":"f","arguments":{"x":1}},{"id":"b","name":"g","arguments":{"y":2}}])");
  }
}

TEST_CASE("chat: every call gets an id of its own") {
  const Reply reply =
      replyOf(preset("ollama/m"), {chatCall(R"({"index":0,"id":"a","function":{"name":"f"}})"),
                                   chatCall(R"({"index":1,"id":"a","function":{"name":"f"}})"),
                                   chatCall(R"({"index":2,"function":{"name":"f"}})"), "[DONE]"});
  const std::vector<ToolCall>& calls = reply.message.toolCalls;
  REQUIRE(calls.size() == 3);
  CHECK(calls[0].id == "a");
  CHECK(calls[1].id.starts_with("call_"));
  CHECK(calls[2].id.starts_with("call_"));
  CHECK(calls[1].id != calls[2].id);
}

TEST_CASE("chat: arguments that are no object, or too deep to log, are a defect") {
  const std::string deep = R"({"a":)" + std::string(100, '[') + std::string(100, ']') + "}";
  for (const std::string& arguments :
       {std::string("{'a': 1}"), std::string("[1]"), std::string("{}{}"), deep}) {
    const Json fragment{{"function", {{"name", "bad name!"}, {"arguments", arguments}}}};
    const Reply reply = replyOf(preset("ollama/m"), {chatCall(fragment.dump()), "[DONE]"});
    CHECK(reply.message.toolCalls.at(0).defect);
    const Json body = requestAfter(preset("ollama/m"), reply.message);
    CHECK(body["messages"].item(2)["tool_calls"].item(0)["function"].dump() ==
          R"({"name":"bad_name_","arguments":"{}"})");
  }
}

TEST_CASE("chat: Gemini gets its signature back, or the stand-in for another model's call") {
  const std::string extra = R"({"google":{"thought_signature":"S"}})";
  const Reply reply =
      replyOf(preset("gemini/m"),
              {chatCall(R"({"id":"a","function":{"name":"f"},"extra_content":)" + extra + "}"),
               chatCall(R"({"id":"b","function":{"name":"f"}})"), "[DONE]"});
  const auto callsFor = [&](const char* model) {
    return Json(requestAfter(preset(model), reply.message)["messages"].item(2)["tool_calls"]);
  };
  CHECK(callsFor("gemini/m").item(0)["extra_content"].dump() == extra);
  CHECK_FALSE(callsFor("gemini/m").item(1).contains("extra_content"));
  CHECK(callsFor("gemini/other").item(0)["extra_content"]["google"]["thought_signature"].text() ==
        "skip_thought_signature_validator");
  CHECK_FALSE(callsFor("groq/m").item(0).contains("extra_content"));
}

TEST_CASE("chat: reasoning goes back in the field that it came in") {
  const auto replayed = [](const char* from, const char* to, const std::string& delta) {
    const Reply reply =
        replyOf(preset(from), {chatDelta(delta), chatDelta(R"({"content":"a"})"), "[DONE]"});
    CHECK(reply.message.reasoning == "r");
    return requestAfter(preset(to), reply.message)["messages"].item(2).dump();
  };
  CHECK(replayed("deepseek/m", "deepseek/m", R"({"reasoning_content":"r","reasoning":"r"})") ==
        R"({"role":"assistant","content":"a","reasoning_content":"r"})");
  CHECK(replayed("groq/m", "groq/m", R"({"reasoning":"r"})") ==
        R"({"role":"assistant","content":"a","reasoning":"r"})");
  CHECK(replayed("groq/m", "deepseek/m", R"({"reasoning":"r"})") ==
        R"({"role":"assistant","content":"a","reasoning_content":""})");
  CHECK(replayed("deepseek/m", "groq/m", R"({"reasoning_content":"r"})") ==
        R"({"role":"assistant","content":"a"})");
  const std::string thinking = R"({"type":"thinking","thinking":[{"type":"text","text":"r"}]})";
  CHECK(replayed("mistral/m", "mistral/m", R"({"content":[)" + thinking + "]}") ==
        R"({"role":"assistant","content":[)" + thinking + R"(,{"type":"text","text":"a"}]})");
}

TEST_CASE("chat: Mistral gets ids of nine symbols, and no user message right after a result") {
  const Json body =
      requestAfter(preset("mistral/m"), {.toolCalls = {{.id = "functions.add:0", .name = "add"}}});
  const Json& messages = body["messages"];
  CHECK_FALSE(body.contains("stream_options"));
  CHECK(fieldOfEach(messages, "role") == "system user assistant tool assistant user ");
  CHECK(messages.item(3)["tool_call_id"].text().size() == 9);
  CHECK(messages.item(3)["tool_call_id"].text() ==
        messages.item(2)["tool_calls"].item(0)["id"].text());
}

TEST_CASE("chat: Claude behind OpenRouter gets cache marks") {
  const Json claude = requestAfter(preset("openrouter/anthropic/m"), {.text = "a"});
  CHECK(claude["messages"].item(0)["content"].item(0).contains("cache_control"));
  CHECK(claude["messages"].item(3)["content"].item(0).contains("cache_control"));
  CHECK(requestAfter(preset("openrouter/x/m"), {.text = "a"}).dump().find("cache_control") ==
        std::string::npos);
}

/// The events of an Anthropic reply whose blocks each arrive whole.
std::vector<std::string> anthropicEvents(const std::vector<std::string>& blocks,
                                         const std::string& stop) {
  std::vector<std::string> events;
  for (size_t index = 0; index < blocks.size(); ++index) {
    events.push_back(Json{{"type", "content_block_start"},
                          {"index", index},
                          {"content_block", Json::parse(blocks[index])}}
                         .dump());
    events.push_back(Json{{"type", "content_block_stop"}, {"index", index}}.dump());
  }
  events.push_back(Json{{"type", "message_delta"}, {"delta", {{"stop_reason", stop}}}}.dump());
  return events;
}

constexpr const char* signedThinking = R"({"type":"thinking","thinking":"","signature":"S"})";
constexpr const char* toolUse = R"({"type":"tool_use","id":"a","name":"f","input":{"x":1}})";

TEST_CASE("anthropic: interleaved blocks go back unchanged and in order") {
  const std::vector<std::string> blocks = {signedThinking, R"({"type":"text","text":"one"})",
                                           R"({"type":"redacted_thinking","data":"D"})",
                                           R"({"type":"text","text":"two"})", toolUse};
  const Target target = preset("anthropic/m");
  const Json body =
      requestAfter(target, replyOf(target, anthropicEvents(blocks, "tool_use")).message);
  const Json& replayed = body["messages"].item(1)["content"];
  REQUIRE(replayed.items().size() == blocks.size());
  for (size_t index = 0; index < blocks.size(); ++index)
    CHECK(replayed.item(index).dump() == blocks[index]);
  CHECK(fieldOfEach(body["messages"].item(2)["content"], "type") == "tool_result text ");
}

TEST_CASE("anthropic: a reply of nothing but thinking is left out") {
  const Target target = preset("anthropic/m");
  const Reply reply = replyOf(target, anthropicEvents({signedThinking}, "max_tokens"));
  CHECK(fieldOfEach(requestAfter(target, reply.message)["messages"], "role") == "user ");
}

TEST_CASE("anthropic: some endings forbid a call that looks whole") {
  for (const std::string stop : {"tool_use", "refusal", "schema_enforcement_failed", "max_tokens",
                                 "model_context_window_exceeded"}) {
    const Reply reply = replyOf(preset("anthropic/m"), anthropicEvents({toolUse}, stop));
    CHECK(reply.message.toolCalls.at(0).defect.has_value() == (stop != "tool_use"));
  }
}

TEST_CASE("responses: reasoning goes back only with its ciphertext and what follows it") {
  const Target target = preset("openai/m");
  const auto inputAfter = [&](const std::string& output) {
    const Reply reply = replyOf(
        target, {R"({"type":"response.completed","response":{"output":[)" + output + "]}}"});
    return Json(requestAfter(target, reply.message)["input"]);
  };
  const std::string sealed = R"({"type":"reasoning","id":"rs","encrypted_content":"E"})";
  const std::string said =
      R"({"type":"message","id":"msg","phase":"commentary","content":[{"text":"a"}]})";
  const std::string call =
      R"({"type":"function_call","id":"fc","call_id":"c","name":"f","arguments":"{}"})";
  const Json whole = inputAfter(sealed + "," + said + "," + call);
  CHECK(fieldOfEach(whole, "type") ==
        "message reasoning message function_call function_call_output message ");
  CHECK(fieldOfEach(whole, "id") == " rs msg fc   ");
  CHECK(whole.item(2)["phase"].text() == "commentary");
  CHECK(fieldOfEach(inputAfter(sealed), "type") == "message message ");
  CHECK(fieldOfEach(inputAfter(R"({"type":"reasoning","id":"rs"},)" + call), "id") == "    ");
}

TEST_CASE("errors: each provider's overflow is recognised, and nothing else") {
  const auto overflows = [](const char* body) {
    return ProviderError::from(Json::parse(body)).isOverflow();
  };
  CHECK(overflows(R"({"error":{"code":"context_length_exceeded","message":"x"}})"));
  CHECK(overflows(
      R"({"type":"error","error":{"message":"prompt is too long: 9 tokens > 8 maximum"}})"));
  CHECK(overflows(
      R"({"error":{"code":400,"message":"This endpoint's maximum context length is 8"}})"));
  CHECK(overflows(R"({"error":{"type":"exceed_context_size_error","n_ctx":8}})"));
  CHECK(overflows(R"({"error":"prompt too long; exceeded max context length"})"));
  CHECK(overflows(
      R"({"error":{"message":"Provider returned error","metadata":{"raw":"prompt is too long"}}})"));
  CHECK_FALSE(overflows(R"([{"error":{"code":400,"message":"max_tokens is too large"}}])"));
}

TEST_CASE("key proxy: only its own requests parse") {
  const HttpHead post =
      HttpHead::parse("POST /provider HTTP/1.1\r\nLockstep-Provider: a\r\nContent-Length: 12");
  const ProxyRequest request = ProxyRequest::from(post);
  CHECK(request.route == Route::complete);
  CHECK(request.provider == "a");
  CHECK(post.bodyBytes == 12);
  for (const char* head : {"", "GET /provider/../x HTTP/1.1", "CONNECT a.test:443 HTTP/1.1",
                           "POST /provider HTTP/1.1\r\ncontent-length: -1",
                           "POST /provider HTTP/1.1\r\ncontent-length: 999999999999",
                           "POST /provider HTTP/1.1\r\ntransfer-encoding: chunked"}) {
    CHECK(testing::failureOf([&] {
            ProxyRequest::from(HttpHead::parse(head));
          }).starts_with("invalid_arguments"));
  }
}

}  // namespace
}  // namespace lockstep::model
