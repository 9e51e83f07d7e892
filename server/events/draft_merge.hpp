#pragma once

#include "server/events/subagents.hpp"

namespace lockstep::events {

/// The turn of another session in which a merge was written to the workspace.
struct MergeWrite {
  std::string sessionId;
  std::string turnId;
  /// The end of that session's log, once the files were logged.
  LogLink link;
  /// The call by which a sub-agent's parent merged. Empty if the session serves only this merge.
  std::string callId;

  void fields(auto& f) {
    f("sessionId", sessionId);
    f("turnId", turnId);
    link.fields(f);
    f.unlessEmpty("callId", callId);
  }
};

struct DraftMerged {
  static constexpr std::string_view type = "draft.merged";

  /// The workspace's files that were written.
  std::vector<std::string> files;
  /// Those that were left alone, and for each of them why.
  std::vector<std::string> conflicts;
  std::map<std::string, std::string> reasons;
  /// The ignored and sensitive files that the draft wrote, which no merge takes.
  std::vector<std::string> ignored;
  /// How many files still have changes to merge.
  size_t remaining = 0;
  /// As `session/evidence` has it, but `current` is about the merged workspace.
  Json tests;
  /// For the user.
  std::string message;
  std::optional<MergeWrite> writtenIn;

  void fields(auto& f) {
    f("files", files);
    f("conflicts", conflicts);
    f("reasons", reasons);
    f("ignored", ignored);
    f("remaining", remaining);
    f("tests", tests);
    f("message", message);
    f("writtenIn", writtenIn);
  }
};

struct DraftCaughtUp {
  static constexpr std::string_view type = "draft.caughtUp";

  /// The draft's files that were written.
  std::vector<std::string> files;
  /// Those that both sides had changed, and for each of them what the draft holds now.
  std::vector<std::string> conflicts;
  std::map<std::string, std::string> reasons;
  /// For the user.
  std::string message;

  void fields(auto& f) {
    f("files", files);
    f("conflicts", conflicts);
    f("reasons", reasons);
    f("message", message);
  }
};

}  // namespace lockstep::events
