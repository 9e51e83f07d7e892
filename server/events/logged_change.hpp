#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/json.hpp"
#include "workspace/disk/content.hpp"

namespace lockstep::events {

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
  /// For a new file: the path that it was moved from.
  std::optional<std::string> from;

  static LoggedChange fromJson(const Json& json);
  Json toJson() const;
  std::string_view verb() const {
    return !before.exists ? "created" : after.exists ? "changed" : "deleted";
  }
  LoggedChange reversed() const { return {path, after, before, notKept}; }
};

}  // namespace lockstep::events
