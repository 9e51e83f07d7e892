#include "server/front/terminal/turn_view.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "server/session/describe.hpp"

namespace lockstep::terminal {
namespace {

constexpr size_t liveOutputLines = 20;
constexpr size_t liveOutputBytes = 4000;
constexpr size_t closingOutputLines = 10;

}  // namespace

void TurnView::show(const events::Event& event) {
  const Json& data = event.data;
  if (event.type == "model.message") {
    thinking_ = false;
    out_.endLine();
  } else if (event.type == "tool.requested") {
    lastCallId_ = data["callId"].text();
    ShownCall& call = calls_[lastCallId_];
    call.description = session::describeCall(data["name"].text(), data["arguments"]);
    out_.line("● " + call.description, Style::bold);
  } else if (event.type == "approval.requested") {
    calls_[data["callId"].text()].previewed = data["diff"].text();
  } else if (event.type == "tool.finished") {
    showResult(data["callId"].text(), data["result"]);
  } else if (event.type == "context.compacted") {
    out_.line("(The context was compacted.)", Style::dim);
  } else if (event.type == "notice") {
    out_.endLine();
    errors_.line(fmt::format("{}: {}", data["level"].text(), session::textOf(data["message"])),
                 data["level"] == "info" ? Style::dim : Style::yellow);
  } else if (event.type == "turn.finished") {
    out_.endLine();
  }
}

void TurnView::show(call::DeltaKind kind, std::string_view text, const std::string& callId) {
  if (kind == call::DeltaKind::output) {
    if (const auto call = calls_.find(callId); call != calls_.end()) showOutput(call->second, text);
  } else if (kind == call::DeltaKind::text) {
    out_.write(text);
  } else if (!std::exchange(thinking_, true)) {
    errors_.line("(thinking…)", Style::dim);
  }
}

void TurnView::showOutput(ShownCall& call, std::string_view text) {
  while (!text.empty()) {
    call.outputCut = call.outputLines >= liveOutputLines || call.outputBytes >= liveOutputBytes;
    if (call.outputCut) return;
    const size_t newline = text.find('\n');
    const size_t lineBytes = newline == std::string_view::npos ? text.size() : newline + 1;
    const std::string_view piece = utf8Prefix(text, std::min(lineBytes, liveOutputBytes));
    if (out_.atLineStart()) out_.write("  │ ", Style::dim);
    out_.write(piece, Style::dim);
    if (piece.ends_with('\n')) ++call.outputLines;
    call.outputBytes += piece.size();
    text.remove_prefix(piece.size());
  }
}

void TurnView::showResult(const std::string& callId, const Json& result) {
  ShownCall call = std::move(calls_[callId]);
  calls_.erase(callId);
  // Output that an extension filters is not streamed.
  if (call.outputBytes == 0) showOutput(call, result["output"].text());
  if (call.outputCut) {
    const auto lines = split(trim(utf8Suffix(result["output"].text(), liveOutputBytes)), '\n');
    out_.line("  │ …", Style::dim);
    for (size_t at = lines.size() - std::min(lines.size(), closingOutputLines); at < lines.size();
         ++at) {
      out_.line(fmt::format("  │ {}", lines[at]), Style::dim);
    }
  }
  if (const std::string diff = session::textOf(result["diff"]); diff != call.previewed)
    out_.diff(diff);
  // Calls that ran side by side end in any order, so then a result names its call.
  const std::string subject =
      std::exchange(lastCallId_, {}) == callId ? "" : call.description + ": ";
  out_.line(fmt::format("  └ {}{}", subject, session::describeResult(result)),
            session::isFailedResult(result) ? Style::red : Style::dim);
}

}  // namespace lockstep::terminal
