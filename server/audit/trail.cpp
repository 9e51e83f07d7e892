#include "server/audit/trail.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/events/draft_merge.hpp"
#include "server/events/session.hpp"
#include "server/journal/catalog.hpp"

namespace lockstep::audit {
namespace {

/// The second adds the logs that are linked to. An export with none keeps to the first.
constexpr int64_t plainExportFormat = 1;
constexpr int64_t exportFormat = 2;
constexpr size_t longestSeal = size_t{16} << 20;
constexpr std::string_view sealStart = R"({"signature":")";
constexpr std::string_view sealMiddle = R"(","export":)";
constexpr std::string_view exportName = "the export";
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

std::string linkedLine(const std::string& sessionId) {
  return Json::object().set("linked", sessionId).dump();
}

SealedLog sealOf(const Findings& findings) {
  return {findings.sessionId, findings.progress.chain.length, findings.progress.chain.head,
          static_cast<int64_t>(findings.blobs.size())};
}

bool mayLink(std::string_view type) {
  return type == events::SubagentStarted::type || type == events::SubagentFinished::type ||
         type == events::SubagentLinked::type || type == events::DraftMerged::type;
}

/// For an event that `mayLink`.
std::optional<Link> linkIn(const events::Event& event) {
  if (const auto merged = event.as<events::DraftMerged>()) {
    // A parent's log covers its sub-agent's, not the reverse: the draft may outlast the parent.
    if (!merged->writtenIn || !merged->writtenIn->callId.empty()) return std::nullopt;
    return Link{event.seq, Link::Kind::merge, merged->writtenIn->sessionId,
                merged->writtenIn->link};
  }
  const auto child = events::decode<events::SubagentLinked>(event.data);
  return Link{event.seq, Link::Kind::subagent, child.sessionId, child.link};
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

std::string Link::heading() const {
  return (kind == Kind::merge ? "Merge " : "Sub-agent ") + printable(firstLine(sessionId, 80));
}

std::string Findings::verdict() const {
  if (progress.damage) return "FAILED: " + describeDamage(*progress.damage);
  std::string text =
      fmt::format("OK: {} events, head {}", progress.chain.length, progress.chain.head);
  for (const Findings& other : linked) {
    const auto link = std::ranges::find(links, other.sessionId, &Link::sessionId);
    text += fmt::format("\n{}: {} events, head {}", link->heading(), other.progress.chain.length,
                        other.progress.chain.head);
  }
  return text;
}

std::string Seal::sign(const Key& key) const {
  Json fields{{"lockstepAudit", linked.empty() ? plainExportFormat : exportFormat},
              {"sessionId", log.sessionId},
              {"exportedAt", exportedAt},
              {"events", log.events},
              {"head", log.head},
              {"blobs", log.blobs},
              {"publicKey", publicKey}};
  if (!linked.empty()) fields.set("linked", events::encode(linked));
  const std::string message = fields.dump();
  return fmt::format("{}{}{}{}}}\n", sealStart, key.sign(message), sealMiddle, message);
}

Trail Trail::ofSession(const config::Paths& paths, const std::string& sessionId) {
  const Path folder = journal::sessionFolder(paths, sessionId);
  Trail trail;
  trail.sessionId_ = sessionId;
  trail.file_ = openFile(folder / journal::logFileName, O_RDONLY);
  trail.sessionBlobs_.emplace(folder);
  trail.paths_ = paths;
  return trail;
}

Trail Trail::ofExport(const Path& file) {
  Trail trail;
  trail.file_ = openFile(file, O_RDONLY | O_NONBLOCK);
  trail.readSeal(takeLine(trail.file_.get(), trail.firstEvent_, longestSeal), file);
  trail.readBlobs();
  return trail;
}

Trail Trail::linkedInExport(size_t index, uint64_t offset) const {
  const std::vector<SealedLog>& all = seal_.value().linked;
  const SealedLog& log = all.at(index);
  if (takeLine(file_.get(), offset, chunkBytes) != linkedLine(log.sessionId))
    throw Failure(Fault::notFound, "");
  Trail trail;
  trail.sessionId_ = log.sessionId;
  trail.file_ = Fd::duplicate(file_.get());
  trail.firstEvent_ = offset;
  trail.sealed_ = log;
  trail.followed_ = index + 1 < all.size();
  trail.readBlobs();
  return trail;
}

void Trail::readBlobs() {
  for (int64_t left = sealed_.value().blobs; left > 0; --left) {
    constexpr size_t longestLine = size_t{512} << 20;
    uint64_t next = firstEvent_;
    const std::string line = takeLine(file_.get(), next, longestLine);
    // A line that is missing or altered shows at the event that needs it.
    if (!line.starts_with(R"({"blob":)")) break;
    firstEvent_ = next;
    const Json value = Json::tryParse(line).value_or(Json());
    const std::string& text = value["text"].text();
    if (const std::string digest = digestOf(text); line == blobLine(digest, text)) {
      exportedBlobs_[digest] = text;
    }
  }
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
  seal_ = {events::decode<SealedLog>(fields),
           events::decode<std::vector<SealedLog>>(fields["linked"]), fields["exportedAt"].text(),
           fields["publicKey"].text()};
  sealed_ = seal_->log;
  sessionId_ = sealed_->sessionId;
  followed_ = !seal_->linked.empty();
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

Findings Trail::check(const Visitor& visit, const LinkVisitors& visitorFor) const {
  Findings findings = checkOwn(visit);
  std::set<std::string> checked;
  for (size_t at = 0; at < findings.links.size() && !findings.progress.damage; ++at) {
    const Link link = findings.links[at];
    if (!checked.insert(link.sessionId).second) continue;
    try {
      const Visitor visitLinked = visitorFor ? visitorFor(link) : Visitor();
      findings.linked.push_back(checkLinked(findings, link.sessionId, visitLinked));
    } catch (const Failure& failure) {
      const bool missing = failure.fault() == Fault::notFound;
      findings.progress.damage = {
          link.seq,
          printable(fmt::format(
              "the log of its {} {} {}", link.kind == Link::Kind::merge ? "merge" : "sub-agent",
              firstLine(link.sessionId, 80), missing ? "is missing" : failure.what()))};
      break;
    }
    // The user may have merged a sub-agent's draft.
    for (Link further : findings.linked.back().links) {
      further.seq = link.seq;
      if (further.kind == Link::Kind::merge) findings.links.push_back(std::move(further));
    }
  }
  if (!findings.progress.damage && seal_ && findings.linked.size() < seal_->linked.size())
    findings.progress.damage = {1, "the export names a log that no event links to"};
  return findings;
}

Findings Trail::checkLinked(const Findings& parent, const std::string& sessionId,
                            const Visitor& visit) const {
  const size_t index = parent.linked.size();
  if (seal_ && (index >= seal_->linked.size() || seal_->linked[index].sessionId != sessionId))
    throw Failure(Fault::notFound, "");
  const Findings& before = index == 0 ? parent : parent.linked.back();
  const Trail child =
      paths_ ? ofSession(*paths_, sessionId) : linkedInExport(index, before.progress.offset);
  std::multimap<int64_t, std::string> due;
  for (const Link& link : parent.links) {
    if (link.sessionId == sessionId && link.end.length > 0)
      due.emplace(link.end.length, link.end.head);
  }
  for (const SealedLog& log : expected_) {
    if (log.sessionId == sessionId) due.emplace(log.events, log.head);
  }
  Findings findings = child.checkOwn([&](const events::Event& event, std::string_view hash) {
    while (!due.empty() && due.begin()->first == event.seq && due.begin()->second == hash)
      due.erase(due.begin());
    if (visit) visit(event, hash);
  });
  std::optional<journal::Damage>& damage = findings.progress.damage;
  // A killed session's log is mended only if someone opens it.
  if (damage && damage->tornTail && paths_ && due.empty()) damage.reset();
  if (damage) {
    throw Failure(Fault::ioError,
                  fmt::format("is damaged at its seq {}: {}", damage->seq, damage->reason));
  }
  if (due.empty()) return findings;
  const int64_t length = due.begin()->first;
  throw Failure(Fault::ioError,
                findings.progress.chain.length < length
                    ? fmt::format("was cut: it had {} events", length)
                    : fmt::format("was rebuilt: its event {} has another hash", length));
}

Findings Trail::checkOwn(const Visitor& visit) const {
  Findings findings{sessionId_, {.offset = firstEvent_}};
  std::optional<journal::Damage> damage;
  journal::scanLog(file_.get(), findings.progress, [&](const journal::Record& record, uint64_t) {
    if (damage) return;
    if (sealed_ && record.seq > sealed_->events) {
      damage = {record.seq, "it was added after the export was signed"};
      return;
    }
    const bool namesBlobs = events::LargeString::mayBeIn(record.event);
    if (!visit && !namesBlobs && record.seq != 1 && !mayLink(record.type)) return;
    events::Event event = events::Event::decode(record.event);
    requireKnownFormat(event);
    if (auto link = mayLink(record.type) ? linkIn(event) : std::nullopt)
      findings.links.push_back(std::move(*link));
    if (namesBlobs && !restoreBlobs(event.data, findings.blobs)) {
      damage = {record.seq, "a large value that it names is missing or altered"};
    } else if (visit) {
      visit(event, record.hash);
    }
  });
  // The line that stopped the scan is the next log's to check.
  if (followed_ && sealed_ && findings.progress.chain.length == sealed_->events)
    findings.progress.damage.reset();
  if (damage) findings.progress.damage = damage;
  if (!findings.progress.damage) findings.progress.damage = compareWithSeal(findings.progress);
  return findings;
}

std::optional<journal::Damage> Trail::compareWithSeal(const journal::Progress& progress) const {
  const journal::Chain& chain = progress.chain;
  if (chain.length == 0) return journal::Damage{1, "there are no events"};
  if (!sealed_ || chain.head == sealed_->head) return std::nullopt;
  if (chain.length < sealed_->events) {
    return journal::Damage{chain.length + 1,
                           fmt::format("the tail was cut: {} events were signed", sealed_->events)};
  }
  return journal::Damage{1, "the chain was rebuilt: it does not end at the signed head"};
}

void Trail::exportTo(int fd, const Findings& findings, const Key& key) const {
  Seal seal{.log = sealOf(findings),
            .exportedAt = events::formatTime(std::chrono::system_clock::now()),
            .publicKey = key.publicHex()};
  std::ranges::transform(findings.linked, std::back_inserter(seal.linked), sealOf);
  writeAll(fd, seal.sign(key), exportName);
  writeLog(fd, findings);
  for (const Findings& child : findings.linked) {
    writeAll(fd, linkedLine(child.sessionId) + '\n', exportName);
    ofSession(paths_.value(), child.sessionId).writeLog(fd, child);
  }
}

void Trail::writeLog(int fd, const Findings& findings) const {
  for (const std::string& digest : findings.blobs) {
    writeAll(fd, blobLine(digest, blob(digest).value_or("")) + '\n', exportName);
  }
  // The session may be adding events, which are not signed.
  for (uint64_t offset = firstEvent_; offset < findings.progress.offset;) {
    const size_t size = std::min<uint64_t>(chunkBytes, findings.progress.offset - offset);
    const std::string chunk = readAt(file_.get(), offset, size);
    writeAll(fd, chunk.empty() ? "\n" : chunk, exportName);
    if (chunk.empty()) break;
    offset += chunk.size();
  }
}

}  // namespace lockstep::audit
