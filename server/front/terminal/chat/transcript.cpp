#include "server/front/terminal/chat/transcript.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/counts.hpp"
#include "base/text.hpp"
#include "server/events/approvals.hpp"
#include "server/events/changes.hpp"
#include "server/events/draft_merge.hpp"
#include "server/events/session.hpp"
#include "server/events/subagents.hpp"
#include "server/front/drafts.hpp"
#include "server/front/terminal/chat/diff_lines.hpp"
#include "server/front/terminal/chat/screen.hpp"

namespace lockstep::terminal {
namespace {

constexpr size_t shownOutputLines = 6;
constexpr size_t shownOutputBytes = 4000;
constexpr size_t shownDiffLines = 60;
constexpr size_t shownPromptLines = 20;
constexpr size_t shownFiles = 10;
constexpr size_t replayedLines = 500;

void keepLast(Lines& lines, size_t most) {
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(most, lines.size())));
}

Lines firstOf(Lines lines, size_t most, std::string_view advice) {
  if (lines.size() <= most + 1) return lines;
  const size_t more = lines.size() - most;
  lines.resize(most);
  lines.emplace_back(fmt::format("  … {} more lines{}", more, advice), look::dim);
  return lines;
}

/// Commands colour their output even for a pipe. That is noise here, and `Line` would spell it out.
std::string withoutColours(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const size_t end = text.starts_with("\x1b[") ? text.find_first_not_of("0123456789;?", 2) : 0;
    if (end == 0) plain += text[0];
    text.remove_prefix(std::min(end, text.size() - 1) + 1);
  }
  return plain;
}

Lines outputTail(std::string_view output, size_t columns) {
  Lines lines;
  const std::string plain = withoutColours(utf8Suffix(output, shownOutputBytes));
  const std::string_view tail(plain.data(), plain.find_last_not_of(" \r\n") + 1);
  if (tail.empty()) return lines;
  for (std::string_view text : split(tail, '\n')) {
    if (text.ends_with('\r')) text.remove_suffix(1);
    // A progress bar's last state.
    text.remove_prefix(text.rfind('\r') + 1);
    lines.push_back(Line("  │ ", look::dim).add(text, look::dim).clipped(columns));
  }
  if (lines.size() > shownOutputLines + 1 || output.size() > shownOutputBytes) {
    keepLast(lines, shownOutputLines);
    lines.insert(lines.begin(), Line("  │ … /output shows more", look::dim));
  }
  return lines;
}

Lines undoneLines(const events::ReviewUndone& undone) {
  Lines lines;
  const bool undo = undone.action == events::Direction::undo;
  lines.reserve(undone.files.size() + undone.reasons.size());
  for (const std::string& path : undone.files)
    lines.push_back(Line("● ", look::green).add(undo ? "Undone: " : "Redone: ").add(path));
  lines = firstOf(std::move(lines), shownFiles, "");
  for (const auto& [path, reason] : undone.reasons) {
    append(lines, linesOf(fmt::format("Left as it is: {}: {}", path, reason), look::red,
                          Line("✗ ", look::red)));
  }
  return lines;
}

}  // namespace

void Transcript::print(Lines block) {
  if (block.empty()) return;
  finished_.emplace_back();
  append(finished_, std::move(block));
  afterShortCall_ = false;
  replyPrinted_ = false;
}

Transcript::RunningCall* Transcript::find(const std::string& callId) {
  const auto found = std::ranges::find(calls_, callId, &RunningCall::id);
  return found == calls_.end() ? nullptr : &*found;
}

void Transcript::show(const events::Event& event) {
  if (const auto ended = background_.note(event)) say(*ended);
  if (const auto prompt = event.as<events::UserMessage>()) {
    showPrompt(*prompt);
  } else if (const auto message = event.as<events::ModelMessage>()) {
    if (message->text.starts_with(streamed_)) addToReply(message->text.substr(streamed_.size()));
    endReply();
  } else if (const auto requested = event.as<events::ToolRequested>()) {
    calls_.push_back({requested->callId, requested->wording});
  } else if (const auto question = event.as<events::ApprovalRequested>()) {
    const std::string diff = question->preview.diff.value_or("");
    if (RunningCall* call = find(question->callId)) call->previewed = diff;
    print(diffLines(diff));
  } else if (const auto finished = event.as<events::ToolFinished>()) {
    showResult(*finished);
  } else if (const auto undone = event.as<events::ReviewUndone>()) {
    print(undoneLines(*undone));
  } else if (const auto merged = event.as<events::DraftMerged>()) {
    say(merged->message, merged->conflicts.empty() ? look::green : look::yellow);
  } else if (const auto caughtUp = event.as<events::DraftCaughtUp>()) {
    say(caughtUp->message, look::plain);
  } else if (event.is<events::DraftDiscarded>()) {
    say("The draft is discarded.");
  } else if (const auto started = event.as<events::SubagentStarted>()) {
    say(fmt::format("A sub-agent has started: {} · /drafts {} shows it",
                    firstLine(started->title, 100), front::shortId(started->sessionId)));
  } else if (event.is<events::ContextCompacted>()) {
    say("The conversation so far was summarised, to make room.");
  } else if (const auto notice = event.as<events::Notice>()) {
    if (notice->retry) endReply();
    const Look alarm = notice->level == events::Level::error ? look::red : look::yellow;
    print(notice->level == events::Level::info
              ? linesOf(notice->message, look::dim)
              : linesOf(notice->message, look::plain, Line("! ", look::bold | alarm)));
  } else if (const auto ending = event.as<events::TurnFinished>()) {
    showEnding(*ending);
  }
}

void Transcript::show(const events::Delta& delta) {
  thinking_ = delta.kind == events::DeltaKind::reasoning;
  if (delta.kind == events::DeltaKind::text) {
    addToReply(delta.text);
  } else if (RunningCall* call = find(delta.callId)) {
    call->output = std::string(utf8Suffix(call->output + delta.text, shownOutputBytes));
  }
}

void Transcript::addToReply(std::string_view text) {
  if (!reply_) reply_.emplace(Screen::size().columns, coloured_);
  reply_->add(text);
  streamed_ += text;
}

void Transcript::printReply(Lines lines) {
  if (lines.empty()) return;
  if (replyPrinted_) return append(finished_, std::move(lines));
  print(std::move(lines));
  replyPrinted_ = true;
}

void Transcript::endReply() {
  if (reply_) printReply(reply_->rest());
  reply_.reset();
  streamed_.clear();
  replyPrinted_ = false;
  thinking_ = false;
  print(std::exchange(waiting_, {}));
}

void Transcript::showPrompt(const events::UserMessage& message) {
  prompted_ = true;
  Lines lines = firstOf(linesOf(message.text, look::bold, Line("› ", look::bold | look::cyan)),
                        shownPromptLines, "");
  for (const events::Attachment& item : message.context) {
    std::string name = item.name.value_or(item.file.path);
    if (name.empty()) name = item.image ? item.image->text : item.uri;
    append(lines, linesOf(item.error ? "Not attached: " + item.error->message : name,
                          item.error ? look::red : look::dim, Line("  + ", look::dim)));
  }
  if (reply_) return append(waiting_, std::move(lines));
  print(std::move(lines));
}

void Transcript::showResult(const events::ToolFinished& finished) {
  RunningCall call;
  if (RunningCall* running = find(finished.callId)) call = *running;
  std::erase_if(calls_, [&](const RunningCall& one) { return one.id == finished.callId; });
  const auto result = events::decode<events::CommonResult>(finished.result);
  const bool ok = finished.wording.status == events::CallStatus::ok;

  Line title(ok ? "● " : "✗ ", ok ? look::green : look::red);
  title.add(call.wording.title).add("  ").add(finished.wording.summary, ok ? look::dim : look::red);
  Lines lines = {title.hang(Line("  "))};
  const Json& plain = finished.result["plainOutput"];
  const std::string& output = plain.isString() ? plain.text() : result.output;
  if (!output.empty()) lastOutput_ = output;
  append(lines, outputTail(output, Screen::size().columns));
  if (result.diff != call.previewed) {
    const std::string named = call.wording.paths.size() == 1 ? call.wording.paths.front() : "";
    append(lines, firstOf(diffLines(result.diff, named), shownDiffLines, "; /diff shows all"));
  }
  const bool isShort = lines.size() == 1;
  if (isShort && afterShortCall_) return append(finished_, std::move(lines));
  print(std::move(lines));
  afterShortCall_ = isShort;
}

void Transcript::showEnding(const events::TurnFinished& ending) {
  const bool prompted = prompted_;
  endTurn();
  if (!prompted) return;
  if (ending.reason == events::TurnEnd::cancelled) {
    say("Stopped.");
  } else if (ending.error) {
    print(linesOf(ending.error->message, look::red, Line("✗ ", look::red)));
  }
  const std::vector<events::ChangedFile>& files = ending.changes.files;
  const size_t count = files.size() + ending.changes.moreFiles;
  if (count == 0) return;
  Line heading(countOfFiles(count) + (inDraft ? " changed in the draft" : " changed"));
  Lines lines = {heading.add(
      inDraft ? " · /diff to review, /merge, /discard" : " · /diff to review, /undo to take back",
      look::dim)};
  for (size_t at = 0; at < std::min(files.size(), shownFiles); ++at)
    lines.emplace_back("  " + files[at].text(), look::dim);
  if (count > shownFiles) lines.emplace_back("  …", look::dim);
  print(std::move(lines));
}

void Transcript::endTurn() {
  endReply();
  calls_.clear();
  prompted_ = false;
}

void Transcript::keepOnlyRecent() {
  if (finished_.size() <= replayedLines) return;
  keepLast(finished_, replayedLines);
  finished_.front() = Line("… `lockstep audit show ID` has the earlier part.", look::dim);
}

Lines Transcript::takeFinished() {
  if (reply_) printReply(reply_->takeSettled());
  return std::exchange(finished_, {});
}

Lines Transcript::live(size_t columns, size_t most) const {
  Lines rows;
  if (reply_) {
    Lines rest = reply_->rest();
    if (!rest.empty() && !replyPrinted_) rows.emplace_back();
    keepLast(rest, most);
    append(rows, wrapped(rest, columns));
  }
  if (!calls_.empty() && !afterShortCall_) rows.emplace_back();
  for (const RunningCall& call : calls_) {
    rows.push_back(Line("○ ", look::dim).add(call.wording.title).clipped(columns));
    Lines output = outputTail(call.output, columns);
    keepLast(output, shownOutputLines);
    append(rows, std::move(output));
  }
  if (!waiting_.empty()) rows.emplace_back();
  append(rows, wrapped(waiting_, columns));
  keepLast(rows, most);
  return rows;
}

}  // namespace lockstep::terminal
