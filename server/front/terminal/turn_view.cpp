#include "server/front/terminal/turn_view.hpp"

#include <fmt/format.h>

#include "base/counts.hpp"
#include "base/text.hpp"
#include "server/events/approvals.hpp"
#include "server/events/messages.hpp"
#include "server/events/session.hpp"
#include "server/events/turn.hpp"
#include "server/front/drafts.hpp"

namespace lockstep::terminal {
namespace {

constexpr size_t liveOutputLines = 20;
constexpr size_t liveOutputBytes = 4000;
constexpr size_t closingOutputLines = 10;

void showChanges(Terminal& terminal, const events::TurnChanges& changes, bool inDraft) {
  constexpr size_t mostNamed = 20;
  const size_t count = changes.files.size() + changes.moreFiles;
  if (count == 0) return;
  terminal.line(fmt::format("{} changed{}", countOfFiles(count),
                            inDraft ? " in the draft." : ". To take that back: lockstep undo"),
                Style::dim);
  for (size_t index = 0; index < std::min(changes.files.size(), mostNamed); ++index) {
    terminal.line("  " + changes.files[index].text(), Style::dim);
  }
  if (count > mostNamed) terminal.line("  …", Style::dim);
}

}  // namespace

std::string costOf(const events::Spending& spent) {
  if (spent.incomplete && spent.cost == 0) return "cost unknown";
  const int decimals = spent.cost > 0 && spent.cost < 0.1 ? 3 : 2;
  return fmt::format("{}${:.{}f}", spent.incomplete ? "≥ " : "", spent.cost, decimals);
}

void TurnView::show(const events::Event& event) {
  if (event.is<events::ModelMessage>()) {
    thinking_ = false;
    out_.endLine();
  } else if (const auto requested = event.as<events::ToolRequested>()) {
    lastCallId_ = requested->callId;
    calls_[lastCallId_].description = requested->wording.title;
    out_.line("● " + requested->wording.title, Style::bold);
  } else if (const auto question = event.as<events::ApprovalRequested>()) {
    calls_[question->callId].previewed = question->preview.diff.value_or("");
  } else if (const auto finished = event.as<events::ToolFinished>()) {
    showResult(*finished);
  } else if (event.is<events::ContextCompacted>()) {
    out_.line("(The context was compacted.)", Style::dim);
  } else if (const auto notice = event.as<events::Notice>()) {
    out_.endLine();
    errors_.line(fmt::format("{}: {}", events::nameOf(notice->level), notice->message),
                 notice->level == events::Level::info ? Style::dim : Style::yellow);
  } else if (const auto usage = event.as<events::ModelUsage>()) {
    usage_ = usage->summary;
    tokensIn_ += usage->input;
    tokensOut_ += usage->output;
  } else if (const auto turn = event.as<events::TurnFinished>()) {
    out_.endLine();
    showChanges(errors_, turn->changes, inDraft);
    if (usage_.empty()) return;
    errors_.line(fmt::format("Usage: {}. Tokens: {} in, {} out.", std::exchange(usage_, {}),
                             std::exchange(tokensIn_, 0), std::exchange(tokensOut_, 0)),
                 Style::dim);
  }
}

void TurnView::show(const events::Delta& delta) {
  if (delta.kind == events::DeltaKind::output) {
    if (const auto call = calls_.find(delta.callId); call != calls_.end())
      showOutput(call->second, delta.text);
  } else if (delta.kind == events::DeltaKind::text) {
    out_.write(delta.text);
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

void TurnView::showResult(const events::ToolFinished& finished) {
  const std::string& callId = finished.callId;
  const auto result = events::decode<events::CommonResult>(finished.result);
  ShownCall call = std::move(calls_[callId]);
  calls_.erase(callId);
  // Output that an extension filters is not streamed.
  if (call.outputBytes == 0) showOutput(call, result.output);
  if (call.outputCut) {
    const auto lines = split(trim(utf8Suffix(result.output, liveOutputBytes)), '\n');
    out_.line("  │ …", Style::dim);
    for (size_t at = lines.size() - std::min(lines.size(), closingOutputLines); at < lines.size();
         ++at) {
      out_.line(fmt::format("  │ {}", lines[at]), Style::dim);
    }
  }
  if (result.diff != call.previewed) out_.diff(result.diff);
  // Calls that ran side by side end in any order, so then a result names its call.
  const std::string subject =
      std::exchange(lastCallId_, {}) == callId ? "" : call.description + ": ";
  out_.line(fmt::format("  └ {}{}", subject, finished.wording.summary),
            finished.wording.status == events::CallStatus::ok ? Style::dim : Style::red);
}

}  // namespace lockstep::terminal
