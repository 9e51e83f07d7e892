#include "workspace/documents/documents.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/disk/platform.hpp"
#include "workspace/documents/buffer_text.hpp"
#include "workspace/documents/translation.hpp"
#include "workspace/paths/small_file.hpp"
#include "workspace/paths/spelling.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

std::string stampOf(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  const timespec changed = changeTimeOf(status);
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, changed.tv_sec, changed.tv_nsec);
}

/// The file's side of a baseline.
Baseline lookAtDisk(const Path& path) {
  Baseline seen{.stamp = stampOf(path)};
  if (std::optional<std::string> bytes = readSmallFile(path, LastLink::follow, maxFileBytes)) {
    seen.disk = std::make_shared<const std::string>(std::move(*bytes));
  }
  return seen;
}

bool isPlainUtf8(std::string_view bytes) { return isUtf8Text(bytes) && !looksBinary(bytes); }

/// Makes what was seen on disk the baseline if the buffer shows it. If the editor says that it
/// does, that is believed of a file in an encoding that cannot be compared.
bool adopt(Document& document, Baseline seen, FinalNewline finalNewline) {
  if (!seen.disk) return false;
  const bool vouched = finalNewline == FinalNewline::editors && !isPlainUtf8(*seen.disk);
  if (!vouched && !agrees(document.text.toString(), *seen.disk, finalNewline)) return false;
  document.baseline = std::move(seen);
  document.baseline.text = document.text;
  return true;
}

/// Many editors report a reload as an ordinary change.
void noticeReload(Document& document, FinalNewline finalNewline) {
  if (stampOf(document.path) == document.baseline.stamp) return;
  Baseline seen = lookAtDisk(document.path);
  if (seen.disk && document.baseline.disk && *seen.disk == *document.baseline.disk) {
    document.baseline.stamp = std::move(seen.stamp);
  } else {
    adopt(document, std::move(seen), finalNewline);
  }
}

}  // namespace

std::shared_ptr<const std::string> diskBytesOf(const Document& document) {
  if (stampOf(document.path) == document.baseline.stamp) return document.baseline.disk;
  return lookAtDisk(document.path).disk;
}

Text Documents::makeText(std::string_view text) const { return textOfBuffer(text, counting_); }

void Documents::open(const std::string& uri, const Path& path, int64_t version,
                     std::string_view text) {
  close(uri);
  Document document{.uri = uri,
                    .path = realPath(path),
                    .version = version,
                    .text = makeText(text),
                    .changedAt = std::chrono::system_clock::now()};
  document.baseline = lookAtDisk(document.path);
  const std::shared_ptr<const std::string>& disk = document.baseline.disk;
  if (disk && agrees(text, *disk, FinalNewline::editors)) document.baseline.text = document.text;
  publish(Event::opened, byUri_.emplace(uri, std::move(document)).first->second);
}

void Documents::change(const std::string& uri, int64_t version,
                       std::span<const ContentChange> changes) {
  Document& document = require(uri);
  document.version = version;
  document.declaredDirty.reset();
  document.edited = true;
  document.changedAt = std::chrono::system_clock::now();
  try {
    applyChanges(document, changes);
  } catch (const Failure& failure) {
    if (document.outOfSync) return;
    markOutOfSync(uri);
    throw Failure(failure.fault(),
                  fmt::format("{} Lockstep will not edit {} until you save or reopen it.",
                              failure.what(), document.path.native()));
  }
}

void Documents::applyChanges(Document& document, std::span<const ContentChange> changes) {
  for (const ContentChange& change : changes) {
    document.text =
        change.range ? document.text.edited({*change.range, change.text}) : makeText(change.text);
    document.outOfSync = document.outOfSync && change.range;
    if (&change == &changes.back()) noticeReload(document, FinalNewline::exact);
    publish(Event::changed, document);
  }
}

void Documents::markOutOfSync(const std::string& uri) {
  Document& document = require(uri);
  document.outOfSync = true;
  publish(Event::changed, document);
}

void Documents::saved(const std::string& uri) {
  Document& document = require(uri);
  const Baseline seen = lookAtDisk(document.path);
  if (document.outOfSync && seen.disk && isPlainUtf8(*seen.disk)) {
    document.text = makeText(withoutBom(*seen.disk));
    document.outOfSync = false;
  }
  if (!adopt(document, seen, FinalNewline::editors) && seen.stamp != document.baseline.stamp) {
    // Something else has written the file since. The save itself wrote the buffer.
    const std::string_view style =
        document.baseline.disk ? *document.baseline.disk : std::string_view();
    document.baseline = {
        std::make_shared<const std::string>(bytesOfBuffer(document.text.toString(), style)),
        document.text};
  }
  document.declaredDirty.reset();
  publish(Event::saved, document);
}

void Documents::declare(const std::string& uri, int64_t version, bool dirty) {
  const auto found = byUri_.find(uri);
  if (found == byUri_.end() || found->second.version != version) return;
  Document& document = found->second;
  document.declaredDirty = dirty;
  if (!dirty && document.baseline.text != document.text) {
    adopt(document, lookAtDisk(document.path), FinalNewline::editors);
  }
  publish(Event::declared, document);
}

void Documents::close(const std::string& uri) {
  auto closed = byUri_.extract(uri);
  if (closed) publish(Event::closed, closed.mapped());
}

void Documents::mirror(Event event, const Document& document) {
  publish(event, byUri_.insert_or_assign(document.uri, document).first->second);
}

void Documents::learn(const FileState& state) {
  if (!state.document || !state.disk.content || state.source != Source::buffer) return;
  const auto found = byUri_.find(state.document->uri);
  if (found == byUri_.end() || found->second.revision != state.document->revision) return;
  if (state.digest() != state.disk.content->digest()) return;
  Baseline& baseline = found->second.baseline;
  baseline.disk = state.disk.content->sharedBytes();
  baseline.text = found->second.text;
}

const Document* Documents::findUri(const std::string& uri) const {
  const auto found = byUri_.find(uri);
  return found == byUri_.end() ? nullptr : &found->second;
}

std::optional<Document> Documents::find(const Path& real) const {
  const Document* best = nullptr;
  for (const auto& [uri, document] : byUri_) {
    // The spellings can differ if the file was made or renamed after its buffer was opened.
    if (document.path.native() != real.native() && !wouldBeOneFile(document.path, real)) continue;
    if (best == nullptr || (!best->touched() && document.touched())) best = &document;
  }
  return best == nullptr ? std::nullopt : std::optional(*best);
}

std::vector<Document> Documents::all() const {
  std::map<std::string_view, const Document*> byPath;
  for (const auto& [uri, document] : byUri_) {
    const Document*& best = byPath[document.path.native()];
    if (best == nullptr || (!best->touched() && document.touched())) best = &document;
  }
  std::vector<Document> documents;
  documents.reserve(byPath.size());
  for (const auto& [path, document] : byPath) documents.push_back(*document);
  return documents;
}

Document& Documents::require(const std::string& uri) {
  const auto found = byUri_.find(uri);
  if (found != byUri_.end()) return found->second;
  throw Failure(Fault::invalidArguments,
                fmt::format("{} is not open. Send textDocument/didOpen first.", uri));
}

void Documents::publish(Event event, Document& document) {
  document.revision = ++revisions_;
  if (listener_) listener_(event, document);
}

}  // namespace lockstep::workspace
