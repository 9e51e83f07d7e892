#include "server/drafts/snapshot.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"

namespace lockstep::drafts {
namespace {

using checkpoints::Baseline;
using Entry = Snapshot::Entry;
using Source = Snapshot::Source;

constexpr std::string_view snapshotName = "snapshot";
constexpr std::string_view snapshotHeader = "lockstep draft snapshot 1\n";
/// Without its name.
constexpr size_t entryBytes = 40;
constexpr uint64_t mostSnapshotBytes = uint64_t{1} << 30;

/// Numbers are little-endian.
void appendNumber(std::string& bytes, uint64_t number, size_t width) {
  std::array<char, 8> digits{};
  for (size_t i = 0; i < digits.size(); ++i) digits.at(i) = static_cast<char>(number >> (i * 8));
  bytes.append(digits.data(), width);
}

uint64_t takeNumber(std::string_view& bytes, size_t width) {
  uint64_t number = 0;
  for (size_t i = 0; i < width; ++i) number |= uint64_t{static_cast<uint8_t>(bytes[i])} << (i * 8);
  bytes.remove_prefix(width);
  return number;
}

void appendEntry(std::string& bytes, const Entry& entry) {
  appendNumber(bytes, static_cast<uint8_t>(entry.source), 1);
  appendNumber(bytes, entry.mode, 2);
  appendNumber(bytes, entry.size, 4);
  appendNumber(bytes, entry.where, 4);
  appendNumber(bytes, entry.stamp, 8);
  bytes.append(reinterpret_cast<const char*>(entry.id.bytes.data()), entry.id.bytes.size());
  appendNumber(bytes, entry.name.size(), 1);
  bytes += entry.name;
}

std::optional<Entry> takeEntry(std::string_view& bytes) {
  if (bytes.size() < entryBytes) return std::nullopt;
  Entry entry;
  const uint64_t source = takeNumber(bytes, 1);
  entry.mode = static_cast<uint32_t>(takeNumber(bytes, 2));
  entry.size = static_cast<uint32_t>(takeNumber(bytes, 4));
  entry.where = static_cast<uint32_t>(takeNumber(bytes, 4));
  entry.stamp = takeNumber(bytes, 8);
  for (unsigned char& byte : entry.id.bytes) byte = static_cast<uint8_t>(takeNumber(bytes, 1));
  const size_t length = takeNumber(bytes, 1);
  if (length > bytes.size() || source > static_cast<uint8_t>(Source::notKept)) return std::nullopt;
  entry.source = static_cast<Source>(source);
  entry.name = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return entry;
}

/// As URIs, since a path need not be UTF-8.
Json urisOf(const std::vector<Path>& paths) {
  Json uris = Json::array();
  for (const Path& path : paths) uris.push(protocol::uriOfPath(path));
  return uris;
}

std::vector<Path> pathsOfUris(const Json& uris) {
  std::vector<Path> paths;
  for (const Json& uri : uris.items()) {
    if (std::optional<Path> path = protocol::pathOfUri(uri.text()))
      paths.push_back(std::move(*path));
  }
  return paths;
}

class SnapshotWriter {
 public:
  SnapshotWriter(const Path& file, const Baseline& baseline, const Files& unsaved,
                 Snapshot::Facts facts)
      : file_(openFile(file, O_WRONLY | O_CREAT | O_TRUNC)),
        baseline_(baseline),
        unsaved_(unsaved),
        facts_(std::move(facts)) {}

  void write() {
    append(snapshotHeader);
    Entry root = folder("", baseline_.findNode(""));
    Json facts{{"startedAt", facts_.startedAt},
               {"targets", urisOf(facts_.targets)},
               {"objectFolders", urisOf(facts_.objectFolders)},
               {"sensitive", facts_.sensitive}};
    if (facts_.enclosing) facts.set("enclosing", protocol::uriOfPath(*facts_.enclosing));
    root.stamp = append(facts.dump());
    appendEntry(waiting_, root);
    writeAll(file_.get(), waiting_, "the draft's snapshot");
    syncToDisk(file_.get(), "the draft's snapshot");
  }

 private:
  /// Returns where the bytes begin.
  uint32_t append(std::string_view bytes) {
    if (written_ + bytes.size() > mostSnapshotBytes) {
      throw Failure(Fault::tooLarge,
                    "A draft would have to copy over 1 GiB of files that git has not committed. "
                    "Commit them, or list them in .gitignore.");
    }
    waiting_ += bytes;
    if (waiting_.size() > (size_t{256} << 10))
      writeAll(file_.get(), std::exchange(waiting_, {}), "the draft's snapshot");
    return static_cast<uint32_t>(std::exchange(written_, written_ + bytes.size()));
  }

  Entry copyOf(std::string_view bytes, uint32_t mode) {
    return {.source = Source::copy,
            .mode = mode,
            .size = static_cast<uint32_t>(bytes.size()),
            .where = append(bytes),
            .id = git::ObjectId::ofBlob(bytes)};
  }

  uint32_t numberOf(const git::Repository& repository) {
    const auto [known, isNew] = numbers_.try_emplace(&repository, numbers_.size());
    if (isNew)
      facts_.objectFolders.push_back(workspace::realPath(repository.commonDir()) / "objects");
    return known->second;
  }

  Entry file(const std::string& folder, const std::string& name,
             const checkpoints::TrackedFile& file) {
    using checkpoints::Loss;
    const checkpoints::Version& version = file.version;
    Entry entry{.source = version.loss == Loss::sensitive ? Source::sensitive : Source::notKept,
                .mode = version.mode,
                .size = static_cast<uint32_t>(version.size),
                .id = version.id};
    if (version.repository) {
      entry.source = Source::git;
      entry.where = numberOf(*version.repository);
    } else if (version.copy) {
      entry = copyOf(version.copy->read(), version.mode);
    } else if (version.loss == Loss::storeFull) {
      const std::string path = tree::childPath(folder, name);
      const auto read = workspace::readDisk({baseline_.root(), path, path}).content;
      return read ? copyOf(read->bytes(), modeOfContent(*read)) : entry;
    }
    if (!file.racy || !entry.isKept()) entry.stamp = Snapshot::digestOfStamp(file.stamp);
    return entry;
  }

  /// There is no node for a folder that only an unsaved file needs.
  Entry folder(const std::string& path, const Baseline::Node* node) {
    std::map<std::string, Entry> entries;
    std::set<std::string> folders;
    const std::string prefix = path.empty() ? path : path + '/';
    for (auto one = unsaved_.lower_bound(prefix);
         one != unsaved_.end() && one->first.starts_with(prefix); ++one) {
      const std::string rest = one->first.substr(prefix.size());
      const std::optional<workspace::Content>& content = one->second;
      if (const size_t slash = rest.find('/'); slash != std::string::npos) {
        folders.insert(rest.substr(0, slash));
      } else if (content) {
        entries[rest] = copyOf(content->bytes(), modeOfContent(*content));
      }
    }
    if (node != nullptr) {
      node->files.forEach([&](const std::string& name, const checkpoints::TrackedFile& known) {
        if (unsaved_.empty() || !entries.contains(name))
          entries.emplace_hint(entries.end(), name, file(path, name, known));
      });
      for (const auto& [name, child] : node->folders) folders.insert(name);
    }
    for (const std::string& name : folders)
      entries[name] = folder(prefix + name, baseline_.findNode(prefix + name));
    for (const Path& excluded : baseline_.excluded()) {
      if (excluded.parent_path() == tree::absolutePath(baseline_.root(), path))
        entries[excluded.filename()] = {.source = Source::sensitive};
    }

    std::string listing;
    for (auto& [name, entry] : entries) {
      entry.name = name;
      appendEntry(listing, entry);
    }
    const auto stamp = tree::Stamp::of(tree::absolutePath(baseline_.root(), path));
    return {.source = Source::folder,
            .mode = stamp && stamp->kind() == tree::Kind::folder ? stamp->mode : S_IFDIR | 0755U,
            .size = static_cast<uint32_t>(listing.size()),
            .where = append(listing),
            .stamp = stamp ? stamp->inode : 0};
  }

  Fd file_;
  const Baseline& baseline_;
  const Files& unsaved_;
  Snapshot::Facts facts_;
  std::map<const git::Repository*, uint32_t> numbers_;
  std::string waiting_;
  uint64_t written_ = 0;
};

}  // namespace

workspace::Content contentWith(std::string bytes, uint32_t mode) {
  workspace::Content content(std::move(bytes));
  content.symlink = S_ISLNK(mode);
  if (!content.symlink) content.mode = mode & checkpoints::permissionBits;
  return content;
}

uint32_t modeOfContent(const workspace::Content& content) {
  return content.symlink ? checkpoints::linkMode
                         : checkpoints::fileType | content.mode.value_or(0644);
}

void Snapshot::write(const Path& draftFolder, const Baseline& baseline, const Files& unsaved,
                     Facts facts) {
  SnapshotWriter(draftFolder / snapshotName, baseline, unsaved, std::move(facts)).write();
}

std::vector<Overlay> Snapshot::overlaysOf(const Path& draftFolder, const Facts& facts) {
  const Path layers = workspace::realPath(draftFolder) / "layers";
  std::vector<Overlay> overlays;
  overlays.reserve(facts.targets.size());
  for (const Path& target : facts.targets)
    overlays.push_back({target, layers / std::to_string(overlays.size())});
  return overlays;
}

uint64_t Snapshot::digestOfStamp(const tree::Stamp& stamp) {
  uint64_t digest = 0;
  for (const uint64_t part : {stamp.inode, stamp.size, static_cast<uint64_t>(stamp.modified),
                              static_cast<uint64_t>(stamp.changed), uint64_t{stamp.mode}}) {
    digest = (digest ^ part) * 0x9E3779B97F4A7C15U;
    digest ^= digest >> 32;
  }
  return std::max<uint64_t>(digest, 1);
}

std::optional<Snapshot::Listing> Snapshot::parseListing(std::string_view bytes) {
  Listing listing;
  while (!bytes.empty()) {
    std::optional<Entry> entry = takeEntry(bytes);
    if (!entry || entry->name.empty() || entry->name == "." || entry->name == ".." ||
        entry->name.find_first_of(std::string_view("/\0", 2)) != std::string::npos ||
        (!listing.empty() && entry->name <= listing.back().name)) {
      return std::nullopt;
    }
    listing.push_back(std::move(*entry));
  }
  return listing;
}

const Entry* Snapshot::findIn(const Listing& listing, std::string_view name) {
  const auto found = std::ranges::lower_bound(listing, name, std::less<>(), &Entry::name);
  return found != listing.end() && found->name == name ? &*found : nullptr;
}

Snapshot::Snapshot(const Path& draftFolder)
    : path_(draftFolder / snapshotName),
      file_(openFile(path_, O_RDONLY)),
      size_(tree::Stamp::of(file_).value_or(tree::Stamp()).size) {
  if (size_ < snapshotHeader.size() + entryBytes ||
      readAt(0, snapshotHeader.size()) != snapshotHeader) {
    throwDamaged();
  }
  const uint64_t end = size_ - entryBytes;
  const std::string last = readAt(end, entryBytes);
  std::string_view unread = last;
  const std::optional<Entry> root = takeEntry(unread);
  if (!root || !root->isFolder() || root->stamp > end) throwDamaged();
  root_ = *root;
  const Json facts = Json::tryParse(readAt(root_.stamp, end - root_.stamp)).value_or(Json());
  facts_.startedAt = facts["startedAt"].integer();
  facts_.targets = pathsOfUris(facts["targets"]);
  facts_.objectFolders = pathsOfUris(facts["objectFolders"]);
  if (facts.contains("enclosing"))
    facts_.enclosing = protocol::pathOfUri(facts["enclosing"].text());
  for (const Json& pattern : facts["sensitive"].items()) facts_.sensitive.push_back(pattern.text());
  if (facts_.targets.empty()) throwDamaged();
  overlays_ = overlaysOf(draftFolder, facts_);
}

void Snapshot::throwDamaged() const {
  throw Failure(Fault::unsupported,
                fmt::format("{} is damaged, or from a later release. Update Lockstep, or discard "
                            "the draft.",
                            path_.native()));
}

std::string Snapshot::readAt(uint64_t offset, uint64_t size) const {
  if (offset + size > size_) throwDamaged();
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(file_.get(), bytes.data(), size, static_cast<off_t>(offset));
  if (count < 0) throwSystemError("Cannot read the draft's snapshot");
  if (static_cast<uint64_t>(count) != size) throwDamaged();
  return bytes;
}

Snapshot::Listing Snapshot::list(const Entry& folder) const {
  if (!folder.isFolder()) return {};
  std::optional<Listing> listing = parseListing(readAt(folder.where, folder.size));
  // Children are written first, so a walk always ends.
  const auto loops = [&](const Entry& one) {
    return one.isFolder() && uint64_t{one.where} + one.size > folder.where;
  };
  if (!listing || std::ranges::any_of(*listing, loops)) throwDamaged();
  return std::move(*listing);
}

std::optional<Entry> Snapshot::find(std::string_view path) const {
  Entry entry = root_;
  if (path.empty()) return entry;
  for (const std::string_view name : split(path, '/')) {
    const Listing listing = list(entry);
    const Entry* child = findIn(listing, name);
    if (child == nullptr) return std::nullopt;
    entry = *child;
  }
  return entry;
}

void Snapshot::forEachFile(
    const Entry& entry, const std::string& path,
    const std::function<void(const std::string&, const Entry&)>& visit) const {
  if (!entry.isFolder()) visit(path, entry);
  for (const Entry& child : list(entry))
    forEachFile(child, tree::childPath(path, child.name), visit);
}

std::optional<std::string> Snapshot::bytesOf(const Entry& file) {
  if (file.source == Source::copy) return readAt(file.where, file.size);
  if (file.source != Source::git) return std::nullopt;
  if (file.where >= facts_.objectFolders.size()) throwDamaged();
  // Either side may have pruned its objects. The start layer keeps the packs that there were.
  const Path& objects = facts_.objectFolders[file.where];
  std::vector<Path> places = {objects};
  for (const Overlay& overlay : overlays_) {
    if (!isWithin(objects, overlay.target)) continue;
    places.push_back(overlay.within(overlay.real(), objects));
    places.push_back(overlay.within(overlay.start(), objects));
  }
  for (const Path& place : places) {
    std::shared_ptr<git::Repository>& repository = repositories_[place];
    if (!repository) repository = git::Repository::openObjects(place);
    if (!repository) continue;
    if (std::optional<std::string> bytes = repository->checkedOut(file.id, file.size)) return bytes;
  }
  return std::nullopt;
}

bool Snapshot::isUnchanged(const Entry& file, const tree::Folder& folder,
                           const tree::Stamp& stamp) {
  if (file.stamp == digestOfStamp(stamp)) return true;
  const uint32_t mode = stamp.kind() == tree::Kind::link ? checkpoints::linkMode : stamp.mode;
  if (!file.isKept() || mode != file.mode || stamp.size != file.size) return false;
  std::optional<std::string> bytes;
  try {
    bytes = folder.read(file.name, stamp, workspace::maxFileBytes);
  } catch (const Failure&) {
    return false;
  }
  // A checkout with CRLF has other bytes than its blob.
  return bytes && (git::ObjectId::ofBlob(*bytes) == file.id ||
                   (bytes->find('\r') != std::string::npos && bytes == bytesOf(file)));
}

}  // namespace lockstep::drafts
