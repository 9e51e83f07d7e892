#include "server/front/terminal/chat/history.hpp"

#include <fcntl.h>

#include "base/text.hpp"
#include "protocol/json.hpp"

namespace lockstep::terminal {
namespace {

constexpr int64_t historyFormat = 1;
constexpr size_t longestStoredEntry = size_t{64} << 10;
constexpr size_t keptHistoryBytes = size_t{512} << 10;

}  // namespace

void History::load(Path file) {
  file_ = std::move(file);
  std::string bytes = readFileIfPresent(file_).value_or("");
  const bool tooLong = bytes.size() > 2 * keptHistoryBytes;
  if (tooLong) bytes.erase(0, bytes.rfind('\n', bytes.size() - keptHistoryBytes) + 1);
  // The next entry must not join a line that a crash cut short.
  const bool torn = !bytes.empty() && !bytes.ends_with('\n');
  if (torn) bytes += '\n';
  for (const std::string_view line : split(bytes, '\n')) {
    const Json entry = Json::tryParse(line).value_or(Json());
    if (entry["format"].integer() == historyFormat && !entry["text"].text().empty())
      entries_.push_back(entry["text"].text());
  }
  if (tooLong || torn) writePrivateFile(file_, bytes, Durability::cached);
}

bool History::add(const std::string& text) {
  if (!entries_.empty() && entries_.back() == text) return false;
  entries_.push_back(text);
  return !text.starts_with(' ') && text.size() <= longestStoredEntry;
}

void History::store(const std::string& redacted) const {
  makePrivateFolders(file_.parent_path());
  const Json entry{{"format", historyFormat}, {"text", redacted}};
  writeAll(openFile(file_, O_WRONLY | O_APPEND | O_CREAT).get(), entry.dump() + "\n",
           file_.native());
}

}  // namespace lockstep::terminal
