#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/audit/signing.hpp"
#include "server/events/subagents.hpp"
#include "server/journal/blobs.hpp"
#include "server/journal/chain.hpp"

/// Reading a session's events for an audit, from its log or from an export. Everything here blocks.
namespace lockstep::audit {

/// One of the logs in an export.
struct SealedLog {
  std::string sessionId;
  int64_t events = 0;
  std::string head;
  /// How many lines of large values come before the events.
  int64_t blobs = 0;

  void fields(auto& f) {
    f("sessionId", sessionId);
    f("events", events);
    f("head", head);
    f("blobs", blobs);
  }
};

/// What an export's first line says. Its signature covers the heads, and through them every event
/// and every large value.
struct Seal {
  SealedLog log;
  std::vector<SealedLog> linked;
  std::string exportedAt;
  std::string publicKey;

  /// The line, with its newline.
  std::string sign(const Key& key) const;
};

/// What an event says of another session's log: a sub-agent's, or that of a draft's merge.
struct Link {
  enum class Kind { subagent, merge };

  int64_t seq = 0;
  Kind kind = Kind::subagent;
  std::string sessionId;
  /// Empty if it only names the log.
  events::LogLink end;

  /// Such as "Sub-agent ID", fit to be printed.
  std::string heading() const;
};

struct Findings {
  std::string sessionId;
  /// As far as it is sound. Damage to a linked log counts at the event that links to it.
  journal::Progress progress;
  /// The large values that those events name.
  std::set<std::string> blobs;
  /// With those of its sub-agents' merges, each at the event that links to the sub-agent.
  std::vector<Link> links;
  /// Those of the logs that the links lead to.
  std::vector<Findings> linked;

  /// The line that `lockstep audit verify` prints.
  std::string verdict() const;
};

std::string describeDamage(const journal::Damage& damage);

class Trail {
 public:
  using Visitor = std::function<void(const events::Event&, std::string_view hash)>;
  using LinkVisitors = std::function<Visitor(const Link&)>;

  static Trail ofSession(const config::Paths& paths, const std::string& sessionId);
  /// Throws `invalidArguments` if the file does not begin as an export does.
  static Trail ofExport(const Path& file);

  /// An export's. It is only a claim until `requireSignedBy` has returned.
  const std::optional<Seal>& seal() const { return seal_; }
  /// Throws `denied` unless the key signed the seal.
  void requireSignedBy(const Key& key) const;

  /// Visits the events up to the first damage, with their large values in place. An export that
  /// does not end where its seal says is damaged. The logs that it links to come after, each
  /// with the visitor that `visitorFor` gives.
  Findings check(const Visitor& visit = {}, const LinkVisitors& visitorFor = {}) const;
  /// Has `check` also require the linked logs' events that this export holds.
  void expectLinkedLogsOf(const Seal& seal) { expected_ = seal.linked; }

  /// Writes the events that were found as a signed export.
  void exportTo(int fd, const Findings& findings, const Key& key) const;

 private:
  Trail() = default;

  void readSeal(std::string_view line, const Path& file);
  void readBlobs();
  /// The one whose lines begin at that offset of the export. Throws `notFound` if they do not.
  Trail linkedInExport(size_t index, uint64_t offset) const;
  Findings checkOwn(const Visitor& visit) const;
  /// Throws, saying what is wrong with it.
  Findings checkLinked(const Findings& parent, const std::string& sessionId,
                       const Visitor& visit) const;
  void writeLog(int fd, const Findings& findings) const;
  std::optional<std::string> blob(const std::string& digest) const;
  /// False if one is missing or altered.
  bool restoreBlobs(Json& value, std::set<std::string>& named) const;
  std::optional<journal::Damage> compareWithSeal(const journal::Progress& progress) const;

  std::string sessionId_;
  Fd file_;
  uint64_t firstEvent_ = 0;
  std::optional<journal::Blobs> sessionBlobs_;
  std::map<std::string, std::string> exportedBlobs_;
  /// Set for a session, whose links lead to sessions too.
  std::optional<config::Paths> paths_;
  /// Set for each log of an export.
  std::optional<SealedLog> sealed_;
  /// Another log follows it there.
  bool followed_ = false;
  std::vector<SealedLog> expected_;
  std::optional<Seal> seal_;
  std::string signed_;
  std::string signature_;
};

}  // namespace lockstep::audit
