#include <doctest/doctest.h>

#include <filesystem>
#include <random>

#include "server/model/decoder.hpp"
#include "server/model/encoder.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::model {
namespace {

struct Recording {
  std::string name;
  Target target;
  std::string bytes;
  Json expected;
};

constexpr testing::NeedsData needsRecordings{"streams"};

std::vector<Recording> loadRecordings() {
  const Path root = testing::testData(needsRecordings.folder);
  std::vector<Recording> recordings;
  for (const Api api : {Api::chat, Api::responses, Api::anthropic}) {
    for (const auto& entry : std::filesystem::directory_iterator(root / apiName(api))) {
      Path file = entry.path();
      if (file.extension() != ".sse") continue;
      Recording recording{file.string(),
                          {{.name = "recorded", .api = api}, "model"},
                          readFileIfPresent(file).value_or("")};
      recording.expected =
          Json::parse(readFileIfPresent(file.replace_extension(".expected.json")).value_or(""));
      recordings.push_back(std::move(recording));
    }
  }
  REQUIRE(recordings.size() == 34);
  return recordings;
}

/// In pieces of 1 to `longest` bytes.
std::unique_ptr<Decoder> decodeInPieces(const Recording& recording, size_t longest, unsigned seed) {
  std::unique_ptr<Decoder> decoder = makeDecoder(recording.target.provider.api);
  std::mt19937 random(seed);
  for (std::string_view rest = recording.bytes; !rest.empty();) {
    const std::string_view piece = rest.substr(0, 1 + (random() % longest));
    decoder->feed(piece);
    rest.remove_prefix(piece.size());
  }
  return decoder;
}

StopReason expectedStop(const Json& expected) {
  const std::string& finish = expected["finish"].text();
  if (finish == "refusal" || expected.contains("refusal")) return StopReason::refusal;
  if (finish == "length" || finish == "max_tokens" || finish == "incomplete")
    return StopReason::length;
  return expected["tool_calls"].items().empty() ? StopReason::finished : StopReason::toolCalls;
}

void checkRecordedText(const Decoder& decoder, const Json& expected) {
  CHECK(decoder.text() == expected["text"].text() + expected["refusal"].text());
  CHECK(decoder.reasoning() == expected["reasoning"].text());
}

void checkRecordedCalls(const std::vector<ToolCall>& calls, const Json::Array& expected) {
  REQUIRE(calls.size() == expected.size());
  for (size_t index = 0; index < calls.size(); ++index) {
    const Json& arguments = expected[index]["arguments"];
    CHECK(calls[index].id == expected[index]["id"].text());
    CHECK(calls[index].name == expected[index]["name"].text());
    CHECK(calls[index].defect.has_value() == arguments.isNull());
    CHECK(calls[index].arguments.dump() == (arguments.isNull() ? "{}" : arguments.dump()));
  }
}

void checkRecordedUsage(const Usage& usage, const Recording& recording) {
  const Json& expected = recording.expected;
  const Json& cache = expected["cache"];
  const bool anthropic = recording.target.provider.api == Api::anthropic;
  // xAI alone leaves reasoning out of its own count.
  const int64_t uncounted = recording.name.ends_with("xai-reasoning-parallel.sse") ? 266 : 0;
  const int64_t cachedInput = anthropic ? cache["read"].integer() + cache["write"].integer() : 0;
  CHECK(usage.input == expected["usage"]["input"].integer() + cachedInput);
  CHECK(usage.output == expected["usage"]["output"].integer() + uncounted);
  if (cache.isObject()) CHECK(usage.cached == cache["read"].integer());
  if (uncounted != 0) CHECK(usage.cached == 192);
}

void checkRecording(const Decoder& decoder, const Recording& recording) {
  const Json& expected = recording.expected;
  REQUIRE(decoder.ended());
  checkRecordedText(decoder, expected);
  CHECK(decoder.error().value_or(ProviderError{}).message == expected["error"].text());
  if (expected["finish"].text() == "error") return;
  const Reply reply = decoder.reply(recording.target);
  CHECK(reply.stopReason == expectedStop(expected));
  checkRecordedCalls(reply.message.toolCalls, expected["tool_calls"].items());
  CHECK(reply.usage.has_value() == expected["usage"].isObject());
  checkRecordedUsage(reply.usage.value_or(Usage{}), recording);
}

TEST_CASE("recordings: each decodes as its SDK did, whole or split at random" * needsRecordings) {
  for (const Recording& recording : loadRecordings()) {
    CAPTURE(recording.name);
    unsigned seed = 0;
    for (const size_t longest :
         {size_t{1} << 30, size_t{1}, size_t{7}, size_t{100}, size_t{2000}}) {
      CAPTURE(longest);
      checkRecording(*decodeInPieces(recording, longest, ++seed), recording);
    }
  }
}

TEST_CASE("recordings: signatures go back to the model that made them, and to no other" *
          needsRecordings) {
  for (const Recording& recording : loadRecordings()) {
    CAPTURE(recording.name);
    const AssistantMessage decoded =
        decodeInPieces(recording, 4096, 0)->reply(recording.target).message;
    const AssistantMessage logged =
        AssistantMessage::fromEvent(events::decode<events::ModelMessage>(
            Json::parse(events::encode(decoded.toEvent()).dump())));
    CHECK(logged == decoded);
    const std::vector<Message> messages = {UserMessage{"Go."}, logged};
    const Request request{.messages = messages};
    const std::string same = encodeRequest(recording.target, request).dump();
    const std::string other = encodeRequest({recording.target.provider, "other"}, request).dump();
    for (const char* kind : {"signatures", "redacted_thinking", "encrypted_reasoning_item_done"}) {
      for (const Json& opaque : recording.expected[kind].items()) {
        const std::string& value = opaque.text();
        REQUIRE_FALSE(value.empty());
        CHECK(same.find(value) != std::string::npos);
        CHECK(other.find(value) == std::string::npos);
      }
    }
  }
}

TEST_CASE("recordings: one that is cut short never gives a wrong call to run" * needsRecordings) {
  for (Recording& recording : loadRecordings()) {
    CAPTURE(recording.name);
    const std::string whole = recording.bytes;
    const Json::Array& expected = recording.expected["tool_calls"].items();
    if (expected.empty()) continue;
    for (size_t eighths = 1; eighths < 8; ++eighths) {
      recording.bytes = whole.substr(0, whole.size() * eighths / 8);
      const std::unique_ptr<Decoder> decoder = decodeInPieces(recording, 4096, 0);
      decoder->close();
      CHECK_FALSE(decoder->error());
      if (decoder->ended())
        checkRecordedCalls(decoder->reply(recording.target).message.toolCalls, expected);
    }
  }
}

}  // namespace
}  // namespace lockstep::model
