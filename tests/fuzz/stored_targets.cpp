// What Lockstep has stored, or is handed as an export. The targets supply each hash, since the
// fuzzer could never guess one.

#include <fmt/format.h>
#include <sys/mman.h>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "server/agent/conversation.hpp"
#include "server/audit/account.hpp"
#include "server/audit/trail.hpp"
#include "server/drafts/merge_changes.hpp"
#include "server/drafts/snapshot.hpp"
#include "server/model/encoder.hpp"
#include "server/review/command_journal.hpp"
#include "server/review/history.hpp"
#include "server/session/old_logs.hpp"
#include "server/tools/tools.hpp"
#include "tests/fuzz/targets.hpp"
#include "workspace/checkpoints/manifest.hpp"
#include "workspace/disk/intent.hpp"

namespace lockstep::fuzz {
namespace {

struct MemoryFile {
  explicit MemoryFile(std::string_view bytes) { writeAll(fd.get(), bytes, "the input"); }
  Path path() const { return fmt::format("/proc/self/fd/{}", fd.get()); }

  Fd fd{::memfd_create("input", MFD_CLOEXEC)};
};

std::string logOf(std::string_view event, std::string_view rest) {
  return journal::formatLine(journal::Chain().hashOfNext(event), event).append(rest);
}

void readLog(const std::string& bytes) {
  journal::Progress progress;
  journal::scanLog(MemoryFile(bytes).fd.get(), progress, [](const journal::Record&, uint64_t) {});
  require(progress.damage.has_value() == (progress.offset < bytes.size()));
}

void readExport(const std::string& bytes) {
  audit::Trail::ofExport(MemoryFile(bytes).path()).check([](const events::Event&, auto) {});
}

void readManifest(std::string_view text) {
  static const checkpoints::Baseline empty("/nonexistent", std::make_shared<tree::Watcher>(),
                                           {nullptr, 0}, {.watchLimit = 0});
  if (const auto manifest = checkpoints::Manifest::decode(text, empty)) {
    const auto again = checkpoints::Manifest::decode(manifest->encode(), empty);
    require(again && again->marks == manifest->marks);
  }
}

void readPack(std::string_view pack) {
  while (const auto object = checkpoints::takePackedObject(pack)) {
    require(object->bytes.data() + object->bytes.size() == pack.data());
  }
}

void readIntent(std::string_view body) {
  const MemoryFile file(
      fmt::format("lockstep-write 1\nO64:{}{}:{}", digestOf(body), body.size(), body));
  if (const auto intent = workspace::IntentFile::tryLock(file.path())) intent->unfinished();
}

}  // namespace

void log(std::string_view input) {
  const auto [format, first, second, third] = parts<4>(input);
  if (format == "log") readLog(logOf(first, second));
  if (format == "export") readExport(std::string(first) + logOf(second, third));
  if (format == "manifest") readManifest(first);
  if (format == "journal") review::CommandJournal::decode(first);
  if (format == "pack") readPack(first);
  if (format == "draft") drafts::Snapshot::parseListing(first);
  if (format == "merge") drafts::loadChanges(MemoryFile(std::string(first)).path());
  if (format == "intent") readIntent(first);
}

void events(std::string_view input) {
  agent::Conversation conversation;
  review::History history;
  audit::Account account;
  static const call::Toolset builtIn = tools::builtInTools();
  int64_t seq = 0;
  for (const std::string_view line : split(input, '\n')) {
    events::Event event = events::Event::decode(line);
    event.seq = ++seq;
    const std::string told = account.tell(event);
    require(printable(told) == told);
    if (const auto compacted = event.as<events::ContextCompacted>())
      conversation = agent::Conversation(*compacted, seq);
    session::derivedMembers(event, journal::Blobs("/nonexistent"), builtIn);
    conversation.apply(event);
    history.add(event);
  }
  account.totals();
  conversation.settle();
  for (const auto api : {model::Api::chat, model::Api::responses, model::Api::anthropic}) {
    model::encodeRequest({{.api = api}, "m"}, {.messages = conversation.messages()});
  }
}

}  // namespace lockstep::fuzz
