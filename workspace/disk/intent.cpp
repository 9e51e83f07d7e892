#include "workspace/disk/intent.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "workspace/disk/platform.hpp"

// The file is a header line, one character of state, and two fields: a digest, and the body that it
// is of. A field is its length, a colon and its bytes. Each write overwrites the last in place,
// which makes its sync several times cheaper than that of a new file.
namespace lockstep::workspace {
namespace {

constexpr std::string_view intentMagic = "lockstep-write ";
constexpr std::string_view intentHeader = "lockstep-write 1\n";
constexpr std::string_view stateOpen = "O";
constexpr std::string_view stateDone = "D";
constexpr std::string_view stateIdle = "-";
constexpr off_t keptIntentBytes = 4096;

uint64_t numberIn(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

class FieldWriter {
 public:
  FieldWriter& text(std::string_view value) {
    bytes_.append(std::to_string(value.size())).append(":").append(value);
    return *this;
  }
  FieldWriter& number(uint64_t value) { return text(std::to_string(value)); }
  FieldWriter& path(const RootedPath& value) {
    return text(value.root.native()).text(value.relative).text(value.name);
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Past the end, or after damage, every field is empty.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string text() {
    const size_t colon = rest_.find(':');
    if (colon == std::string_view::npos) return {};
    std::string value(rest_.substr(colon + 1, numberIn(rest_.substr(0, colon))));
    rest_.remove_prefix(colon + 1 + value.size());
    return value;
  }
  uint64_t number() { return numberIn(text()); }
  /// Of the records that follow, each of which takes some bytes.
  size_t count() {
    const uint64_t claimed = number();
    return std::min<uint64_t>(claimed, rest_.size());
  }
  RootedPath path() { return {text(), text(), text()}; }
  std::optional<std::string> digest() {
    std::string value = text();
    return value.empty() ? std::nullopt : std::optional(std::move(value));
  }

 private:
  std::string_view rest_;
};

std::string encodeIntent(const WriteIntent& intent) {
  FieldWriter out;
  out.number(intent.files.size());
  for (const WriteIntent::File& file : intent.files) {
    out.path(file.path).text(file.spare).text(file.before.value_or(""));
    out.text(file.after.value_or("")).number(file.inode).number(file.inPlace ? 1 : 0);
  }
  out.number(intent.folders.size());
  for (const RootedPath& folder : intent.folders) out.path(folder);
  out.number(intent.buffers.size());
  for (const WriteIntent::Buffer& buffer : intent.buffers) {
    out.path(buffer.path).text(buffer.before).text(buffer.after);
  }
  return out.bytes();
}

WriteIntent decodeIntent(std::string_view body) {
  FieldReader in(body);
  WriteIntent intent;
  intent.files.resize(in.count());
  for (WriteIntent::File& file : intent.files) {
    file = {in.path(), in.text(), in.digest(), in.digest(), in.number(), in.number() != 0};
  }
  intent.folders.resize(in.count());
  for (RootedPath& folder : intent.folders) folder = in.path();
  intent.buffers.resize(in.count());
  for (WriteIntent::Buffer& buffer : intent.buffers) buffer = {in.path(), in.text(), in.text()};
  return intent;
}

}  // namespace

std::optional<IntentFile> IntentFile::tryLock(const Path& path) {
  Fd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) {
    makePrivateFolders(path.parent_path());
    file = openFile(path, O_RDWR | O_CREAT);
    syncFolder(path.parent_path());
  }
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return IntentFile(std::move(file), path);
  const int error = errno;
  if (error == EWOULDBLOCK) return std::nullopt;
  throwSystemError("Cannot lock " + path.string(), error);
}

IntentFile::~IntentFile() {
  // Closing would not do if a child that has not yet reached exec shares the descriptor.
  if (file_) ::flock(file_.get(), LOCK_UN);
}

std::optional<WriteIntent> IntentFile::unfinished() const {
  const std::string bytes = readFromStart(file_.get(), path_.native());
  if (!bytes.starts_with(intentHeader)) {
    if (!bytes.starts_with(intentMagic) || bytes.size() < intentHeader.size()) return std::nullopt;
    throw Failure(Fault::unsupported,
                  fmt::format("{} was written by a newer Lockstep. Upgrade to edit this workspace.",
                              path_.native()));
  }
  const std::string_view rest = std::string_view(bytes).substr(intentHeader.size());
  if (!rest.starts_with(stateOpen) && !rest.starts_with(stateDone)) return std::nullopt;
  FieldReader fields(rest.substr(1));
  const std::string digest = fields.text();
  const std::string body = fields.text();
  // A torn record was never synced, so nothing was done on the strength of it.
  if (digest != digestOf(body)) return std::nullopt;
  WriteIntent intent = decodeIntent(body);
  intent.done = rest.starts_with(stateDone);
  return intent;
}

void IntentFile::record(const WriteIntent& intent) {
  const std::string body = encodeIntent(intent);
  writeAt(0, fmt::format("{}{}{}", intentHeader, stateOpen,
                         FieldWriter().text(digestOf(body)).text(body).bytes()));
  syncData(file_.get(), path_.native());
}

void IntentFile::markDone(Durability durability) {
  writeAt(intentHeader.size(), stateDone);
  if (durability == Durability::synced) syncData(file_.get(), path_.native());
}

void IntentFile::clear() {
  writeAt(intentHeader.size(), stateIdle);
  if (::lseek(file_.get(), 0, SEEK_END) > keptIntentBytes &&
      ::ftruncate(file_.get(), keptIntentBytes) != 0) {
    const int error = errno;
    throwSystemError("Cannot shorten " + path_.string(), error);
  }
}

void IntentFile::writeAt(size_t offset, std::string_view bytes) {
  ::lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET);
  writeAll(file_.get(), bytes, path_.native());
}

}  // namespace lockstep::workspace
