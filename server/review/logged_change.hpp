#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/json.hpp"
#include "workspace/disk/content.hpp"

namespace lockstep::review {

/// One of the `files` of `files.changed`.
struct LoggedChange {
  struct Side {
    bool exists = false;
    /// Missing for a file that exists if it was not kept.
    std::optional<std::string> digest;
    /// As git spells modes. 0 if unknown.
    uint32_t mode = 0;

    static Side of(const std::optional<workspace::Content>& content);
    bool operator==(const Side&) const = default;
  };

  std::string path;
  Side before;
  Side after;
  /// Why it cannot be shown or undone.
  std::optional<std::string> notKept;

  static LoggedChange decode(const Json& json);
  Json toJson() const;
  LoggedChange reversed() const { return {path, after, before, notKept}; }
};

std::vector<LoggedChange> decodeChanges(const Json& items);
Json encodeChanges(const std::vector<LoggedChange>& changes);

}  // namespace lockstep::review
