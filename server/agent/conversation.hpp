#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "server/events/calls.hpp"
#include "server/events/context.hpp"
#include "server/model/types.hpp"

namespace lockstep::agent {

/// About how many tokens a model counts. The provider's own count corrects it after each reply.
int64_t estimateTokens(size_t bytes);
int64_t estimateTokens(const model::Message& message);

/// What the model is shown: a fold over the log from its last compaction on.
class Conversation {
 public:
  /// The types of event that `apply` needs.
  static const std::vector<std::string>& eventTypes();

  Conversation() = default;
  /// Starts from a compaction. Apply the events from its `keptFromSeq` on.
  Conversation(const events::ContextCompacted& compacted, int64_t seq);

  void apply(const events::Event& event);

  /// Whether the user has said something that no request has carried yet.
  bool awaitsReply() const;
  /// Puts all that is waiting in its place, for a request that is about to be sent.
  void settle();

  std::span<const model::Message> messages() const { return messages_; }
  /// The event that each message came from; 0 for a compaction's summary.
  std::span<const int64_t> seqs() const { return seqs_; }
  int64_t tokens() const { return tokens_; }

  /// What the model has been told about its situation. Empty until `context.started`.
  struct Briefing {
    std::string system;
    std::vector<model::ToolDefinition> tools;
    std::string toolsDigest;
    /// The digest of each topic as it was last told, in the system prompt or in a message.
    std::map<std::string, std::string> topics;
    /// The same, by messages alone.
    std::map<std::string, std::string> updatedTopics;
    /// Whether a reply has been made to this system prompt.
    bool answered = false;

    bool listsCallByName() const;
  };
  const Briefing& briefing() const { return briefing_; }

  struct Prompt {
    int64_t seq;
    std::string text;
  };
  /// What the user asked for, in their own words.
  const std::vector<Prompt>& prompts() const { return prompts_; }
  bool hasCall(const std::string& callId) const { return callIds_.contains(callId); }
  bool hasInstructions(const std::string& path) const { return instructions_.contains(path); }
  /// The files that prompts have attached since the last call.
  std::vector<std::string> takeAttachedPaths() { return std::exchange(attached_, {}); }

 private:
  struct Waiting {
    int64_t seq;
    std::string text;
    bool fromUser;
    model::Images images;
  };

  void add(int64_t seq, model::Message message);
  void start(events::ContextStarted started);
  void addReply(int64_t seq, events::ModelMessage reply);
  void addResult(int64_t seq, events::ToolFinished finished);
  void settleUpTo(int64_t seq);

  int64_t compactedSeq_ = 0;
  int64_t repliesAfterSeq_ = 0;
  Briefing briefing_;
  std::vector<model::Message> messages_;
  std::vector<int64_t> seqs_;
  int64_t tokens_ = 0;
  /// Text for the user's role, which no API allows between a call and its result.
  std::vector<Waiting> waiting_;
  /// The provider's id for each `callId` that has no result yet.
  std::map<std::string, std::string> openCalls_;
  std::vector<Prompt> prompts_;
  std::set<std::string> callIds_;
  std::set<std::string> instructions_;
  std::vector<std::string> attached_;
};

}  // namespace lockstep::agent
