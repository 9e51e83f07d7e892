#include "sandbox/docker/translation.hpp"

#include <algorithm>

namespace lockstep::sandbox::docker {
namespace {

constexpr size_t contextBytes = 16;

bool isNameByte(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
         (byte >= '0' && byte <= '9') || byte == '_' || byte == '-' ||
         static_cast<unsigned char>(byte) > 0x7f;
}

/// Whether a path can start after this text.
bool startsPath(std::string_view before) {
  if (before.empty() || before.ends_with("file://")) return true;
  const char last = before.back();
  if (!isNameByte(last)) return std::string_view("/.~})").find(last) == std::string_view::npos;
  before.remove_suffix(1);
  // A compiler's -I/path, or a colour's escape sequence.
  if (before.ends_with(" -")) return true;
  const size_t bracket = before.find_last_not_of("0123456789;");
  return bracket != std::string_view::npos && before.substr(0, bracket + 1).ends_with("\x1b[");
}

/// Whether the folder's name is whole, given what follows it. A full stop may end a sentence.
bool endsName(std::string_view after) {
  if (after.starts_with('.')) after.remove_prefix(1);
  return after.empty() || !isNameByte(after.front());
}

}  // namespace

Translation::Translation(const Path& from, const Path& to) {
  if (from == to) return;
  from_ = from.native();
  to_ = to.native();
}

std::string Translation::apply(std::string_view text) const {
  Translation whole(from_, to_);
  whole.held_ = text;
  return whole.finish();
}

std::string Translation::feed(std::string_view piece) {
  held_ += piece;
  return take(false);
}

std::string Translation::finish() { return take(true); }

std::string Translation::take(bool last) {
  const std::string all = before_ + held_;
  const std::string_view text = all;
  size_t done = before_.size();
  size_t end = text.size();
  std::string result;
  for (size_t at = from_.empty() ? end : text.find('/', done); at < end;
       at = text.find('/', std::max(at + 1, done))) {
    const std::string_view rest = text.substr(at);
    if (!last && (from_.starts_with(rest) ||
                  (rest.starts_with(from_) && rest.substr(from_.size()) == "."))) {
      end = at;
    } else if (rest.starts_with(from_) && startsPath(text.substr(0, at)) &&
               endsName(rest.substr(from_.size()))) {
      result.append(text.substr(done, at - done)).append(to_);
      done = at + from_.size();
    }
  }
  result += text.substr(done, end - done);
  const size_t kept = std::min(end, contextBytes);
  before_ = text.substr(end - kept, kept);
  held_ = text.substr(end);
  return result;
}

}  // namespace lockstep::sandbox::docker
