#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "server/drafts/base.hpp"
#include "server/drafts/merge_changes.hpp"

/// Bringing the workspace's changes into a draft. Everything here blocks.
namespace lockstep::drafts {

struct CatchUp {
  /// What the draft's files, and its base, are to hold.
  Files files;
  Files base;
  /// For each file that both sides have changed, what the draft is left with.
  std::map<std::string, std::string> conflicts;

  /// Both lead from the draft's base. Neither side's content is lost.
  CatchUp(const Changes& draft, const Changes& workspace);
};

/// How the change leaves a conflict of catching up unresolved, if it does.
std::optional<std::string> whyUnresolved(const review::NetChange& change);

}  // namespace lockstep::drafts
