#include "server/audit/trail.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "server/events/session.hpp"
#include "server/journal/catalog.hpp"

namespace lockstep::audit {
namespace {

constexpr int64_t exportFormat = 1;
constexpr std::string_view sealStart = R"({"signature":")";
constexpr std::string_view sealMiddle = R"(","export":)";
constexpr size_t signatureDigits = 128;
constexpr size_t chunkBytes = size_t{256} << 10;

std::string readAt(int fd, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(fd, bytes.data(), size, static_cast<off_t>(offset));
  if (count < 0) throwSystemError("Cannot read the file");
  bytes.resize(static_cast<size_t>(count));
  return bytes;
}

/// Moves the offset past the line. One longer than the limit is cut short.
std::string takeLine(int fd, uint64_t& offset, size_t limit) {
  std::string line;
  while (line.size() < limit) {
    const std::string chunk = readAt(fd, offset, chunkBytes);
    const size_t end = chunk.find('\n');
    line.append(chunk, 0, end);
    offset += end == std::string::npos ? chunk.size() : end + 1;
    if (chunk.empty() || end != std::string::npos) break;
  }
  return line;
}

std::string blobLine(const std::string& digest, const std::string& text) {
  return Json{{"blob", digest}, {"text", text}}.dump();
}

void requireKnownFormat(const events::Event& event) {
  if (event.seq != 1 ||
      events::decode<events::SessionStarted>(event.data).format <= events::logFormat)
    return;
  throw Failure(Fault::unsupported,
                "This log was written by a newer Lockstep. Upgrade to read it.");
}

}  // namespace

std::string describeDamage(const journal::Damage& damage) {
  return fmt::format("first bad seq {}: {}.{}", damage.seq, damage.reason,
                     damage.tornTail ? " A crash can leave such a tail; resuming repairs it." : "");
}

std::string Findings::verdict() const {
  if (progress.damage) return "FAILED: " + describeDamage(*progress.damage);
  return fmt::format("OK: {} events, head {}", progress.chain.length, progress.chain.head);
}

std::string Seal::sign(const Key& key) const {
  const Json fields{{"lockstepAudit", exportFormat},
                    {"sessionId", sessionId},
                    {"exportedAt", exportedAt},
                    {"events", events},
                    {"head", head},
                    {"blobs", blobs},
                    {"publicKey", publicKey}};
  const std::string message = fields.dump();
  return fmt::format("{}{}{}{}}}\n", sealStart, key.sign(message), sealMiddle, message);
}

Trail Trail::ofSession(const config::Paths& paths, const std::string& sessionId) {
  const Path folder = journal::sessionFolder(paths, sessionId);
  Trail trail;
  trail.sessionId_ = sessionId;
  trail.file_ = openFile(folder / journal::logFileName, O_RDONLY);
  trail.sessionBlobs_.emplace(folder);
  return trail;
}

Trail Trail::ofExport(const Path& file) {
  Trail trail;
  trail.file_ = openFile(file, O_RDONLY | O_NONBLOCK);
  trail.readSeal(takeLine(trail.file_.get(), trail.firstEvent_, chunkBytes), file);
  for (int64_t left = trail.seal_.value().blobs; left > 0; --left) {
    constexpr size_t longestLine = size_t{512} << 20;
    uint64_t next = trail.firstEvent_;
    const std::string line = takeLine(trail.file_.get(), next, longestLine);
    // A line that is missing or altered shows at the event that needs it.
    if (!line.starts_with(R"({"blob":)")) break;
    trail.firstEvent_ = next;
    const Json value = Json::tryParse(line).value_or(Json());
    const std::string& text = value["text"].text();
    if (const std::string digest = digestOf(text); line == blobLine(digest, text)) {
      trail.exportedBlobs_[digest] = text;
    }
  }
  return trail;
}

void Trail::readSeal(std::string_view line, const Path& file) {
  const size_t middle = sealStart.size() + signatureDigits;
  const size_t message = middle + sealMiddle.size();
  if (line.size() > message && line.starts_with(sealStart) && line.ends_with('}') &&
      line.substr(middle).starts_with(sealMiddle)) {
    signature_ = line.substr(sealStart.size(), signatureDigits);
    signed_ = line.substr(message, line.size() - message - 1);
  }
  const Json fields = Json::tryParse(signed_).value_or(Json());
  if (!fields["lockstepAudit"].isInteger()) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("{} does not begin with the signed line of `lockstep audit export`.",
                              file.string()));
  }
  if (fields["lockstepAudit"].integer() > exportFormat) {
    throw Failure(Fault::unsupported, fmt::format("{} was exported by a newer Lockstep. Upgrade to "
                                                  "read it.",
                                                  file.string()));
  }
  seal_ = {fields["sessionId"].text(), fields["exportedAt"].text(), fields["events"].integer(),
           fields["head"].text(),      fields["blobs"].integer(),   fields["publicKey"].text()};
}

void Trail::requireSignedBy(const Key& key) const {
  if (key.verifies(signed_, signature_)) return;
  if (seal_ && seal_->publicKey != key.publicHex()) {
    throw Failure(
        Fault::denied,
        "The signature is not by this key. Get the exporter's public key by a way that you "
        "trust, and pass it with --key.");
  }
  throw Failure(Fault::denied, "The signature does not hold: the export's first line was altered.");
}

std::optional<std::string> Trail::blob(const std::string& digest) const {
  if (sessionBlobs_) return sessionBlobs_->read(digest);
  const auto found = exportedBlobs_.find(digest);
  return found == exportedBlobs_.end() ? std::nullopt : std::optional(found->second);
}

bool Trail::restoreBlobs(Json& value, std::set<std::string>& named) const {
  if (const auto large = events::LargeString::in(value); large && isDigest(large->digest)) {
    std::optional<std::string> text = blob(*named.insert(large->digest).first);
    if (!text) return false;
    value = std::move(*text);
    return true;
  }
  bool whole = true;
  if (value.isArray()) {
    for (Json& item : value.editItems()) whole = restoreBlobs(item, named) && whole;
  } else if (value.isObject()) {
    for (Json::Member& member : value.editMembers()) {
      whole = restoreBlobs(member.value, named) && whole;
    }
  }
  return whole;
}

Findings Trail::check(const Visitor& visit) const {
  Findings findings{{.offset = firstEvent_}};
  std::optional<journal::Damage> damage;
  journal::scanLog(file_.get(), findings.progress, [&](const journal::Record& record, uint64_t) {
    if (damage) return;
    if (seal_ && record.seq > seal_->events) {
      damage = {record.seq, "it was added after the export was signed"};
      return;
    }
    const bool namesBlobs = events::LargeString::mayBeIn(record.event);
    if (!visit && !namesBlobs && record.seq != 1) return;
    events::Event event = events::Event::decode(record.event);
    requireKnownFormat(event);
    if (namesBlobs && !restoreBlobs(event.data, findings.blobs)) {
      damage = {record.seq, "a large value that it names is missing or altered"};
    } else if (visit) {
      visit(event, record.hash);
    }
  });
  if (damage) findings.progress.damage = damage;
  if (!findings.progress.damage) findings.progress.damage = compareWithSeal(findings.progress);
  return findings;
}

std::optional<journal::Damage> Trail::compareWithSeal(const journal::Progress& progress) const {
  const journal::Chain& chain = progress.chain;
  if (chain.length == 0) return journal::Damage{1, "there are no events"};
  if (!seal_ || chain.head == seal_->head) return std::nullopt;
  if (chain.length < seal_->events) {
    return journal::Damage{chain.length + 1,
                           fmt::format("the tail was cut: {} events were signed", seal_->events)};
  }
  return journal::Damage{1, "the chain was rebuilt: it does not end at the signed head"};
}

void Trail::exportTo(int fd, const Findings& findings, const Key& key) const {
  constexpr std::string_view name = "the export";
  const Seal seal{sessionId_,
                  events::formatTime(std::chrono::system_clock::now()),
                  findings.progress.chain.length,
                  findings.progress.chain.head,
                  static_cast<int64_t>(findings.blobs.size()),
                  key.publicHex()};
  writeAll(fd, seal.sign(key), name);
  for (const std::string& digest : findings.blobs) {
    writeAll(fd, blobLine(digest, blob(digest).value_or("")) + '\n', name);
  }
  // The session may be adding events, which are not signed.
  for (uint64_t offset = firstEvent_; offset < findings.progress.offset;) {
    const size_t size = std::min<uint64_t>(chunkBytes, findings.progress.offset - offset);
    const std::string chunk = readAt(file_.get(), offset, size);
    writeAll(fd, chunk.empty() ? "\n" : chunk, name);
    if (chunk.empty()) break;
    offset += chunk.size();
  }
}

}  // namespace lockstep::audit
