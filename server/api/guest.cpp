#include "server/api/guest.hpp"

#include "server/api/feed.hpp"

namespace lockstep::api {

std::optional<std::string> forkMadeBy(std::string_view method, const Json& result) {
  if (method != "session/rewind" || !result.contains("sessionId")) return std::nullopt;
  return result["sessionId"].text();
}

/// Passes a feed on to one `Follower`.
class Guest::Relay final : public Subscriber {
 public:
  Relay(protocol::Peer& peer, int64_t id, bool answersQuestions)
      : peer_(peer), id_(id), answersQuestions_(answersQuestions) {}

  Subscription subscription;

  void onEvent(const Delivery& delivery) override {
    send({{"event", delivery.encoded},
          {"hash", delivery.hash},
          {"replayed", delivery.replayed},
          {"derived", delivery.derived}});
  }
  void onDelta(const std::string& /*sessionId*/, const events::Delta& delta) override {
    send({{"delta", events::encode(delta)}});
  }
  void onLogLost(const std::string& /*sessionId*/, const std::string& turnId,
                 const std::string& message) override {
    send({{"lostTurn", turnId}, {"message", message}});
  }
  bool answersQuestions(const std::string& /*sessionId*/) const override {
    return answersQuestions_;
  }
  bool congested() const override { return peer_.congested(); }
  Task<> drained(std::stop_token stop) override { return peer_.drained(std::move(stop)); }

  static Task<> tellOnceCaughtUp(std::shared_ptr<Relay> relay) {
    Json item{{"caughtUp", true}};
    try {
      co_await relay->subscription.caughtUp(relay->peer_.closeToken());
    } catch (const Failure& failure) {
      item.set("message", failure.what());
    }
    if (!relay->peer_.closed()) relay->send(std::move(item));
  }

 private:
  void send(Json item) {
    item.set("id", id_);
    peer_.notify("window/item", std::move(item));
  }

  protocol::Peer& peer_;
  int64_t id_;
  bool answersQuestions_;
};

/// Ends the connection when the session closes, which is the guest's cue to take it over.
class Guest::EndWatch final : public session::Listener {
 public:
  explicit EndWatch(protocol::Peer& peer) : peer_(peer) {}

  void add(std::shared_ptr<const session::LoggedEvent> /*event*/) override {}
  void add(events::DeltaKind /*kind*/, std::string_view /*text*/,
           const std::string& /*callId*/) override {}
  void add(session::LostTurn /*turn*/) override {}
  void deliver() override {}
  void end() override {
    peer_.notify("window/released", nullptr);
    peer_.close();
  }
  bool isGuest() const override { return true; }
  bool answersQuestions() const override { return false; }
  /// It is no reader, so a turn must not count it as one that keeps up.
  bool congested() const override { return true; }
  Task<> drained(std::stop_token /*stop*/) override { co_return; }

 private:
  protocol::Peer& peer_;
};

Guest::Guest(remote::Link& link, session::Sessions& sessions,
             const std::map<std::string, Method>& methods, async::TaskGroup& feeds)
    : link_(link), sessions_(sessions), methods_(methods), feeds_(feeds) {
  link.answer("window/attach",
              [this](const JsonReader& params, const std::stop_token&) { return attach(params); });
  link.answer("window/call", [this](const JsonReader& params, std::stop_token stop) {
    return call(params, std::move(stop));
  });
  link.peer().onNotification("window/follow", [this](const JsonReader& params) { follow(params); });
  link.peer().onNotification("window/unfollow", [this](const JsonReader& params) {
    if (const auto relay = relays_.extract(params["id"].integer()))
      relay.mapped()->subscription = Subscription();
  });
}

Guest::~Guest() {
  if (const auto session = session_.lock()) session->recorder().broadcast().leave(endWatch_.get());
}

/// Null once it has begun to close.
std::shared_ptr<session::Session> Guest::heldSession() const {
  std::shared_ptr<session::Session> session = sessions_.find(sessionId_);
  return session == session_.lock() ? session : nullptr;
}

Task<Json> Guest::attach(const JsonReader& params) {
  const std::shared_ptr<session::Session> session =
      co_await sessions_.get(params["sessionId"].text());
  if (endWatch_) throw Failure(Fault::exists, "This connection is attached already.");
  sessionId_ = session->id();
  session_ = session;
  endWatch_ = std::make_shared<EndWatch>(link_.peer());
  session::Recorder& recorder = session->recorder();
  recorder.broadcast().join(endWatch_);
  const std::optional<config::Effort> effort = recorder.effort();
  const Json effortName = effort ? Json(events::nameOf(*effort)) : Json();
  co_return Json{{"lastSeq", recorder.log().lastSeq()},
                 {"model", recorder.model()},
                 {"effort", effortName},
                 {"mode", events::nameOf(recorder.mode())},
                 {"busy", session->busy()}};
}

void Guest::follow(const JsonReader& params) {
  const std::shared_ptr<session::Session> session = heldSession();
  if (!session) return;
  const int64_t id = params["id"].integer();
  const FeedPosition from{params["seq"].integer(0),
                          static_cast<size_t>(params["reasoningBytes"].integer(0)),
                          static_cast<size_t>(params["textBytes"].integer(0))};
  const auto relay = std::make_shared<Relay>(link_.peer(), id, params["questions"].boolean());
  relays_[id] = relay;
  relay->subscription =
      Subscription(Feed::start(sessions_, session, from, *relay, feeds_, Feed::Reader::guest));
  link_.spawn(Relay::tellOnceCaughtUp(relay));
}

Task<Json> Guest::call(const JsonReader& params, std::stop_token stop) {
  if (!heldSession()) co_return Json{{"released", true}};
  const auto method = methods_.find(params["method"].text());
  if (method == methods_.end()) {
    throw Failure(Fault::unsupported,
                  "The window that has this session open runs an older Lockstep. Restart it.");
  }
  const JsonReader given(params.json()["params"], "params");
  Json result = co_await method->second(given, stop);
  if (const auto fork = forkMadeBy(method->first, result)) co_await sessions_.close(*fork);
  Json answer;
  answer.set("result", std::move(result));
  co_return answer;
}

}  // namespace lockstep::api
