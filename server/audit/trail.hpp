#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "server/audit/signing.hpp"
#include "server/events/event.hpp"
#include "server/journal/blobs.hpp"
#include "server/journal/chain.hpp"

/// Reading a session's events for an audit, from its log or from an export. Everything here blocks.
namespace lockstep::audit {

/// What an export's first line says. Its signature covers the head, and through it every event and
/// every large value.
struct Seal {
  std::string sessionId;
  std::string exportedAt;
  int64_t events = 0;
  std::string head;
  /// How many lines of large values come before the events.
  int64_t blobs = 0;
  std::string publicKey;

  /// The line, with its newline.
  std::string sign(const Key& key) const;
};

struct Findings {
  /// As far as it is sound.
  journal::Progress progress;
  /// The large values that those events name.
  std::set<std::string> blobs;

  /// The line that `lockstep audit verify` prints.
  std::string verdict() const;
};

std::string describeDamage(const journal::Damage& damage);

class Trail {
 public:
  using Visitor = std::function<void(const events::Event&, std::string_view hash)>;

  static Trail ofSession(const config::Paths& paths, const std::string& sessionId);
  /// Throws `invalidArguments` if the file does not begin as an export does.
  static Trail ofExport(const Path& file);

  /// An export's. It is only a claim until `requireSignedBy` has returned.
  const std::optional<Seal>& seal() const { return seal_; }
  /// Throws `denied` unless the key signed the seal.
  void requireSignedBy(const Key& key) const;

  /// Visits the events up to the first damage, with their large values in place. An export that
  /// does not end where its seal says is damaged.
  Findings check(const Visitor& visit = {}) const;

  /// Writes the events that were found as a signed export.
  void exportTo(int fd, const Findings& findings, const Key& key) const;

 private:
  Trail() = default;

  void readSeal(std::string_view line, const Path& file);
  std::optional<std::string> blob(const std::string& digest) const;
  /// False if one is missing or altered.
  bool restoreBlobs(Json& value, std::set<std::string>& named) const;
  std::optional<journal::Damage> compareWithSeal(const journal::Progress& progress) const;

  std::string sessionId_;
  Fd file_;
  uint64_t firstEvent_ = 0;
  std::optional<journal::Blobs> sessionBlobs_;
  std::map<std::string, std::string> exportedBlobs_;
  std::optional<Seal> seal_;
  std::string signed_;
  std::string signature_;
};

}  // namespace lockstep::audit
