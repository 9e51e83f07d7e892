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
    /// In place of a digest, for what undo can restore though it is not in the store: a sensitive
    /// file, or something large that was only moved.
    std::string id;

    static Side of(const std::optional<workspace::Content>& content);
    bool operator==(const Side&) const = default;
  };

  std::string path;
  Side before;
  Side after;
  /// Why it cannot be shown or undone.
  std::optional<std::string> notKept;
  /// The path that it was moved from.
  std::optional<std::string> from;

  static LoggedChange fromJson(const Json& json);
  Json toJson() const;
  std::string_view verb() const {
    return !before.exists ? "created" : after.exists ? "changed" : "deleted";
  }
  bool hasIds() const { return !before.id.empty() || !after.id.empty(); }
  LoggedChange reversed() const { return {path, after, before, notKept}; }
};

}  // namespace lockstep::events
