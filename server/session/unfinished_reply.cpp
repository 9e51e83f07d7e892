#include "server/session/unfinished_reply.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/events/turn.hpp"

namespace lockstep::session {
namespace {

constexpr int64_t unfinishedReplyFormat = 1;

}  // namespace

void UnfinishedReply::append(std::string_view text, int64_t lastSeq) {
  try {
    if (!std::exchange(begun_, true)) {
      file_ = openFile(path_, O_WRONLY | O_CREAT | O_TRUNC);
      const Json header{{"format", unfinishedReplyFormat}, {"afterSeq", lastSeq}};
      writeAll(file_.get(), header.dump() + '\n', path_.native());
    }
    if (file_.get() >= 0) writeAll(file_.get(), text, path_.native());
  } catch (const Failure&) {
    file_ = Fd();
  }
}

void UnfinishedReply::end() {
  if (!std::exchange(begun_, false)) return;
  file_ = Fd();
  ::unlink(path_.c_str());
}

std::optional<events::ModelMessage> UnfinishedReply::takeLeftOver(const journal::Log& log) const {
  const std::string left = readFileIfPresent(path_).value_or("");
  ::unlink(path_.c_str());
  const size_t headerEnd = left.find('\n');
  if (headerEnd == std::string::npos || headerEnd + 1 == left.size()) return std::nullopt;
  const Json header = Json::tryParse(left.substr(0, headerEnd)).value_or(Json());
  const int64_t afterSeq = header["afterSeq"].integer();
  if (header["format"].integer() != unfinishedReplyFormat || afterSeq > log.lastSeq() ||
      afterSeq < log.lastSeqOf(events::ModelMessage::type) ||
      afterSeq < log.lastSeqOf(events::TurnStarted::type)) {
    return std::nullopt;
  }
  return events::ModelMessage{
      .text = toValidUtf8(left.substr(headerEnd + 1)), .seenSeq = afterSeq, .partial = true};
}

}  // namespace lockstep::session
