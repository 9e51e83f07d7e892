#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/api/subscriber.hpp"
#include "server/remote/directory.hpp"
#include "server/session/sessions.hpp"

namespace lockstep::api {

/// A session that this process works in while another holds it. When the holder goes, each
/// attachment tries for the log's lock: one gets it, and the others find that one. It lasts until
/// the session is open here, or is left. For a draft, each tries to start the draft's own process.
class Attachment : public std::enable_shared_from_this<Attachment> {
 public:
  /// As of the latest event that was followed.
  struct Status {
    int64_t lastSeq = 0;
    config::Mode mode{};
    bool busy = false;
    std::optional<std::string> model;
    std::optional<config::Effort> effort;
  };

  /// `feeds` runs the reading of logs, once the session is open here.
  Attachment(std::string sessionId, session::Sessions& sessions, remote::Directory& directory,
             async::TaskGroup& feeds);

  /// The method for a prompt whose holder went before its turn was seen to start. It takes the
  /// parameters of `session/prompt`, and the `turnId` that was given out.
  static constexpr std::string_view promptAgain = "window/promptAgain";
  /// Is to call that method, wherever the session is held next.
  std::function<void(Json params)> sendAgain;
  /// Told of each holder before any call goes to it.
  std::function<void(const std::shared_ptr<remote::Link>&, bool isDraft)> onHolder;

  const std::string& sessionId() const { return sessionId_; }
  Status status;
  /// Whether a holder has ever been found.
  bool attached() const { return !holderName_.empty(); }
  /// That of the latest holder's socket.
  const std::string& holderName() const { return holderName_; }
  /// True only the first time, for whoever is to start the feeds of `Host::subscribeToAll`.
  bool claimFeeds() { return !std::exchange(feedsClaimed_, true); }

  /// Keeps in touch with the holder, and ends when there is no other process to be in touch with.
  Task<> run();
  /// Waits for the followers, after `run` has ended.
  Task<> finish() { return following_.join(); }
  /// Ends once the subscribers have been told. The session may have been opened here meanwhile.
  Task<> leave();

  /// Waits while the holder changes. Null if the session is now open here. Throws if it was lost.
  Task<std::shared_ptr<remote::Link>> holder(std::stop_token stop);
  /// Calls one of the protocol's methods at the holder. Nothing if the session is now open here.
  Task<std::optional<Json>> call(std::string method, Json params, std::stop_token stop);
  std::shared_ptr<Follower> follow(int64_t afterSeq, Subscriber& subscriber);

 private:
  friend class Follower;

  Task<std::shared_ptr<remote::Link>> findHolder();
  void adopt(const std::shared_ptr<remote::Link>& link, const Json& answer);
  void note(const events::Event& event);
  void noteTurn(const std::string& turnId);
  void keepPrompt(Json params, const std::string& turnId);
  void sendPromptsAgain();
  Task<Json> forward(remote::Link& link, const Json& request, std::stop_token stop);
  void probeSoon();
  Task<> probe(std::shared_ptr<Attachment> self, remote::Link& link);

  std::string sessionId_;
  session::Sessions& sessions_;
  remote::Directory& directory_;
  async::TaskGroup& feeds_;
  std::shared_ptr<remote::Link> link_;
  std::string holderName_;
  /// The last connection that its holder ended in good order, having answered all that it began.
  std::weak_ptr<remote::Link> released_;
  /// The prompts that the holder may have only in its memory, behind another turn.
  std::vector<Json> queuedPrompts_;
  std::string latestTurnId_;
  /// The calls that the holder has yet to answer.
  size_t unanswered_ = 0;
  async::Timer probeTimer_;
  bool probing_ = false;
  bool deleted_ = false;
  /// Whether the holder is the draft's own process.
  bool isDraft_ = false;
  /// It has said that it leaves, so it starts no other such process.
  bool departing_ = false;
  bool feedsClaimed_ = false;
  bool ended_ = false;
  std::optional<Failure> failure_;
  async::Condition changed_;
  std::stop_source leaving_;
  /// By the ids under which they follow at the holder.
  std::map<int64_t, Follower*> followers_;
  int64_t lastFollowId_ = 0;
  async::TaskGroup following_;
};

}  // namespace lockstep::api
