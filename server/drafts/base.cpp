#include "server/drafts/base.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include "base/base64.hpp"
#include "base/failure.hpp"
#include "protocol/json.hpp"
#include "server/drafts/snapshot.hpp"

namespace lockstep::drafts {
namespace {

constexpr int64_t movedFormat = 1;
/// Lists the moved files. Their bytes are appended to the other file first.
constexpr std::string_view movedListName = "moved.json";
constexpr std::string_view movedBytesName = "moved.bytes";

}  // namespace

Base::Base(const Path& draftFolder) : Base(draftFolder, std::make_shared<Snapshot>(draftFolder)) {}

Base::Base(const Path& draftFolder, std::shared_ptr<Snapshot> start)
    : folder_(draftFolder), start_(std::move(start)) {
  const Path list = folder_ / movedListName;
  const std::optional<std::string> text = readFileIfPresent(list);
  if (!text) return;
  const Json stored = Json::tryParse(*text).value_or(Json());
  if (stored["format"].integer() != movedFormat) {
    throw Failure(Fault::unsupported,
                  fmt::format("{} is damaged, or from a later release. Update Lockstep, or discard "
                              "the draft.",
                              list.native()));
  }
  for (const Json& file : stored["files"].items()) {
    std::optional<Piece>& piece = moved_[fromBase64(file["path"].text()).value_or("")];
    if (!file.contains("mode")) continue;
    piece = Piece{static_cast<uint64_t>(file["offset"].integer()),
                  static_cast<uint64_t>(file["size"].integer()),
                  static_cast<uint32_t>(file["mode"].integer())};
  }
}

std::vector<std::string> Base::paths() const {
  std::set<std::string> paths;
  start_->forEachFile(start_->root(), "", [&](const std::string& path, const auto& file) {
    if (file.isKept() && !hasMoved(path)) paths.insert(path);
  });
  for (const auto& [path, piece] : moved_) {
    if (piece) paths.insert(path);
  }
  return {paths.begin(), paths.end()};
}

std::optional<workspace::Content> Base::read(const std::string& path) const {
  if (const auto moved = moved_.find(path); moved != moved_.end()) {
    const std::optional<Piece>& piece = moved->second;
    if (!piece) return std::nullopt;
    const Fd file = openFile(folder_ / movedBytesName, O_RDONLY);
    std::string bytes(std::min<uint64_t>(piece->size, workspace::maxFileBytes), '\0');
    if (std::cmp_not_equal(
            ::pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(piece->offset)),
            piece->size)) {
      throw Failure(Fault::ioError, "the draft's copy of what it held is damaged");
    }
    return contentWith(std::move(bytes), piece->mode);
  }
  const std::optional<Snapshot::Entry> file = start_->find(path);
  if (!file || file->isFolder()) return std::nullopt;
  if (std::optional<std::string> bytes = start_->bytesOf(*file))
    return contentWith(std::move(*bytes), file->mode);
  if (file->source == Snapshot::Source::sensitive)
    throw Failure(Fault::sensitivePath, "it is sensitive, so it is never copied");
  if (file->isKept())
    throw Failure(Fault::notFound, "git no longer has what it held at the draft's start");
  throw Failure(Fault::tooLarge, "it was too large to keep, or unreadable, at the draft's start");
}

void Base::move(const Files& files) {
  if (files.empty()) return;
  const Path store = folder_ / movedBytesName;
  const Fd bytes = openFile(store, O_WRONLY | O_CREAT | O_APPEND);
  uint64_t end = tree::Stamp::of(bytes).value_or(tree::Stamp()).size;
  std::map<std::string, std::optional<Piece>> moved = moved_;
  for (const auto& [path, content] : files) {
    moved[path].reset();
    if (!content) continue;
    writeAll(bytes.get(), content->bytes(), store.native());
    moved[path] = Piece{end, content->bytes().size(), modeOfContent(*content)};
    end += content->bytes().size();
  }
  syncToDisk(bytes.get(), store.native());

  Json stored{{"format", movedFormat}};
  for (const auto& [path, piece] : moved) {
    // In base64, since a path need not be UTF-8.
    Json file{{"path", toBase64(path)}};
    if (piece) file.set("offset", piece->offset).set("size", piece->size).set("mode", piece->mode);
    stored.edit("files").push(std::move(file));
  }
  writePrivateFile(folder_ / movedListName, stored.dump(), Durability::synced);
  moved_ = std::move(moved);
}

std::vector<std::string> Base::movedPaths() const {
  std::vector<std::string> paths;
  paths.reserve(moved_.size());
  for (const auto& [path, piece] : moved_) paths.push_back(path);
  return paths;
}

}  // namespace lockstep::drafts
