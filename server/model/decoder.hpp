#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/http/sse.hpp"
#include "server/model/errors.hpp"
#include "server/model/inline_reasoning.hpp"
#include "server/model/provider.hpp"
#include "server/model/types.hpp"

namespace lockstep::model {

/// Folds the bytes of one streamed response into a reply. Each API supplies what its events mean.
class Decoder {
 public:
  static constexpr size_t maxCalls = 512;
  static constexpr size_t maxStreamBytes = size_t{256} << 20;

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// Takes bytes split anywhere, and ignores those past the end. Throws `tooLarge` past a limit.
  void feed(std::string_view bytes);
  /// There will be no more bytes.
  void close();

  /// These only ever grow.
  const std::string& text() const { return text_; }
  const std::string& reasoning() const { return reasoning_; }

  bool sawEvents() const { return sawEvents_; }
  /// The reply is whole, or has failed.
  bool ended() const { return ended_; }
  const std::optional<ProviderError>& error() const { return error_; }

  /// Once it has ended without an error.
  Reply reply(const Target& target) const;

 protected:
  struct PartialCall {
    std::string id;
    std::string name;
    std::string arguments;
    /// Whether the API has yet to say that the call is whole.
    bool open = false;
  };

  virtual void onEvent(const Json& event) = 0;
  /// Whether a stream that stops here, without its closing event, still holds a whole reply.
  virtual bool mayStopHere() const { return false; }
  /// Adds what the next request must send back.
  virtual void saveProviderData(Json& data) const = 0;

  void addText(std::string_view text) { inlineReasoning_.feed(text, text_, reasoning_); }
  void addReasoning(std::string_view text) { reasoning_ += text; }
  /// Returns its position in `calls()`.
  size_t addCall(PartialCall call);
  std::vector<PartialCall>& calls() { return calls_; }
  void setUsage(const Usage& usage) { usage_ = usage; }
  void markCutOff() { cutOff_ = true; }
  void markRefused() { refused_ = true; }
  void markCallsUnfit() { callsUnfit_ = true; }
  /// It stopped for a reason that does not say that the model was done.
  void markOddEnding(std::string reason) { oddEnding_ = std::move(reason); }
  void end();
  /// Becomes the error unless a better one follows.
  void expectError(ProviderError error) { error_ = std::move(error); }
  void fail(ProviderError error);

 private:
  void take(const http::SseEvent& event, bool mayBeTorn);
  ToolCall finishCall(const PartialCall& partial) const;
  std::optional<std::string> flawOf(const AssistantMessage& message) const;

  http::SseParser parser_;
  size_t streamBytes_ = 0;
  std::string text_;
  std::string reasoning_;
  InlineReasoning inlineReasoning_;
  std::string oddEnding_;
  std::vector<PartialCall> calls_;
  std::optional<Usage> usage_;
  std::optional<ProviderError> error_;
  bool sawEvents_ = false;
  bool ended_ = false;
  bool cutOff_ = false;
  bool refused_ = false;
  bool callsUnfit_ = false;
};

/// A token count, kept in a range where sums of them cannot overflow.
int64_t tokenCount(const Json& value);

std::unique_ptr<Decoder> makeChatDecoder();
std::unique_ptr<Decoder> makeResponsesDecoder();
std::unique_ptr<Decoder> makeAnthropicDecoder();
std::unique_ptr<Decoder> makeDecoder(Api api);

}  // namespace lockstep::model
