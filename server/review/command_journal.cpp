#include "server/review/command_journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "server/review/note_fields.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::review {
namespace {

/// The call and the turn follow, and then entries. A later entry for the same stretch wins.
constexpr std::string_view journalHeader = "lockstep command journal 1\n";
constexpr std::string_view journalPrefix = "journal-";

void appendState(std::string& text, const KeptState& state) {
  appendField(text, state.side.digest.value_or(""));
  appendField(text, state.side.id);
  appendNumber(text, state.side.mode);
  appendNumber(text, static_cast<int64_t>(state.loss));
}

KeptState takeState(std::string_view& text) {
  KeptState state;
  if (std::string digest = takeField(text); !digest.empty()) state.side.digest = std::move(digest);
  state.side.id = takeField(text);
  state.side.exists = state.side.digest || !state.side.id.empty();
  state.side.mode = static_cast<uint32_t>(takeNumber(text));
  state.loss = static_cast<checkpoints::Loss>(takeNumber(text));
  return state;
}

void appendStretch(std::string& text, const std::string& path, const TouchedFile& file,
                   size_t index) {
  const Stretch& stretch = file.stretches[index];
  std::string flags = "f";
  if (file.ignored) flags += 'i';
  if (file.sensitive) flags += 's';
  if (file.wholeFolder) flags += 'w';
  if (stretch.uncertain) flags += 'u';
  if (stretch.after) flags += 'a';
  appendField(text, flags);
  appendField(text, path);
  appendNumber(text, static_cast<int64_t>(index));
  appendField(text, stretch.from);
  appendState(text, stretch.before);
  if (stretch.after) appendState(text, *stretch.after);
}

void appendFolder(std::string& text, const std::string& path, std::optional<uint32_t> mode) {
  appendField(text, "d");
  appendField(text, path);
  appendNumber(text, mode ? static_cast<int64_t>(*mode) : -1);
}

void takeEntry(std::string_view& text, Touched& touched) {
  const std::string flags = takeField(text);
  const auto has = [&](char flag) { return flags.find(flag) != std::string::npos; };
  const std::string path = takeField(text);
  const int64_t number = takeNumber(text);
  if (has('d')) {
    touched.folders[path] =
        number < 0 ? std::nullopt : std::optional(static_cast<uint32_t>(number));
    return;
  }
  Stretch stretch{.from = takeField(text), .uncertain = has('u')};
  stretch.before = takeState(text);
  if (has('a')) stretch.after = takeState(text);
  TouchedFile& file = touched.files[path];
  file.ignored = has('i');
  file.sensitive = has('s');
  file.wholeFolder = has('w');
  file.stretches.resize(std::min(file.stretches.size(), static_cast<size_t>(number)));
  file.stretches.push_back(std::move(stretch));
}

}  // namespace

CommandJournal::CommandJournal(const Path& sessionFolder, Owner owner)
    : path_(sessionFolder /
            fmt::format("{}{:020}-{}", journalPrefix, tree::fileClockNow(), randomHex(4))),
      owner_(std::move(owner)) {}

void CommandJournal::append(const std::string& entries) {
  std::string start;
  if (size_ == 0) {
    file_ = openFile(path_, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    start = journalHeader;
    appendField(start, owner_.callId);
    appendField(start, owner_.turnId);
  }
  try {
    writeAll(file_.get(), start + entries, "the command's journal");
  } catch (const Failure&) {
    // Half an entry would hide all later ones.
    [[maybe_unused]] const int failed = ::ftruncate(file_.get(), size_);
    throw;
  }
  size_ += static_cast<off_t>(start.size() + entries.size());
}

void CommandJournal::note(const std::string& path, const TouchedFile& file) {
  if (file.isNewAndIgnored()) return;
  std::string entry;
  appendStretch(entry, path, file, file.stretches.size() - 1);
  append(entry);
}

void CommandJournal::noteFolder(const std::string& path, std::optional<uint32_t> mode) {
  std::string entry;
  appendFolder(entry, path, mode);
  append(entry);
}

void CommandJournal::replace(const Touched& touched) {
  std::string entries;
  for (const auto& [path, file] : touched.files) {
    for (size_t i = 0; i < file.stretches.size() && !file.isNewAndIgnored(); ++i) {
      appendStretch(entries, path, file, i);
    }
  }
  for (const auto& [path, mode] : touched.folders) appendFolder(entries, path, mode);
  if (file_) ::unlink(path_.c_str());
  file_.reset();
  size_ = 0;
  if (!entries.empty()) append(entries);
}

std::vector<Path> CommandJournal::listIn(const Path& sessionFolder) {
  std::vector<Path> journals;
  const std::optional<tree::Folder> folder = tree::Folder::open(sessionFolder, "");
  if (!folder) return journals;
  for (const tree::Folder::Item& item : folder->list()) {
    if (item.name.starts_with(journalPrefix)) journals.push_back(sessionFolder / item.name);
  }
  return journals;
}

CommandJournal::Contents CommandJournal::decode(std::string_view bytes) {
  Contents contents;
  if (bytes.empty()) return contents;
  if (!bytes.starts_with(journalHeader)) {
    throw Failure(Fault::unsupported,
                  "Its journal is damaged, or was written by a newer Lockstep.");
  }
  bytes.remove_prefix(journalHeader.size());
  try {
    contents.owner.callId = takeField(bytes);
    contents.owner.turnId = takeField(bytes);
    while (!bytes.empty()) takeEntry(bytes, contents.touched);
  } catch (const Failure&) {
    return contents;  // The call that the torn entry was for never ran.
  }
  return contents;
}

}  // namespace lockstep::review
