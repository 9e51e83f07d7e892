#include "protocol/peer.hpp"

#include <doctest/doctest.h>

#include <vector>

#include "base/failure.hpp"

namespace lockstep::protocol {
namespace {

/// Keeps what the peer sends. The test plays the other side by calling `Peer::receive`.
struct RecordingTransport final : Transport {
  Task<> serve(Peer& /*peer*/, std::stop_token /*stop*/) override { co_return; }
  void post(Message message) override { sent.push_back(std::get<Json>(std::move(message))); }
  Task<> finish() override { co_return; }

  std::vector<Json> sent;
};

Task<Json> echo(const JsonReader& params, std::stop_token /*stop*/) { co_return params.json(); }

struct Conversation {
  explicit Conversation(Dialect dialect = {}) : peer(transport, std::move(dialect)) {
    peer.onRequest("echo", echo);
    peer.onUnreadable = [this](std::string_view text) { unreadable.emplace_back(text); };
  }

  void receive(std::string text) { async::run(peer.receive({.body = std::move(text)})); }
  /// Starts a request. Its result, or the message of its error, goes to `outcome`.
  void ask(std::string method, std::stop_token stop = {}) {
    requests.spawn(keepOutcome(peer.request(std::move(method), Json(), std::move(stop))));
  }
  Json awaitOutcome() {
    async::run(requests.join());
    return outcome;
  }
  Task<> keepOutcome(Task<Json> request) {
    try {
      outcome = co_await request;
    } catch (const std::exception& error) {
      outcome = error.what();
    }
  }

  RecordingTransport transport;
  Peer peer;
  std::vector<std::string> unreadable;
  async::TaskGroup requests;
  Json outcome;
};

TEST_CASE("a strict peer answers each bad message with an error") {
  Conversation talk;
  talk.receive("banner");
  talk.receive(R"([{"jsonrpc":"2.0","id":1,"method":"echo"}])");
  talk.receive(R"({"id":2,"method":"echo"})");
  REQUIRE(talk.transport.sent.size() == 3);
  CHECK(talk.transport.sent[0]["error"]["code"] == rpc::parseError);
  CHECK(talk.transport.sent[1]["error"]["code"] == rpc::invalidRequest);
  CHECK(talk.transport.sent[2]["error"]["code"] == rpc::invalidRequest);
  CHECK(talk.transport.sent[2]["id"] == 2);
}

TEST_CASE("a lenient peer takes batches, and reports garbage without answering it") {
  Conversation talk({.lenient = true, .unknownMethodAdvice = "Try echo."});
  talk.receive("banner");
  talk.receive(R"({"level":"info"})");
  talk.receive(R"([{"id":1,"method":"echo","params":"a"},{"id":2,"method":"other"}])");
  CHECK(talk.unreadable == std::vector<std::string>{"banner", R"({"level":"info"})"});
  REQUIRE(talk.transport.sent.size() == 2);
  CHECK(talk.transport.sent[0]["result"] == "a");
  CHECK(talk.transport.sent[1]["error"]["message"] == "Unknown method other. Try echo.");
}

TEST_CASE("a request gets its first answer, and a second is not awaited") {
  Conversation talk;
  std::vector<bool> awaited;
  talk.peer.onMessage = [&](bool wanted) { awaited.push_back(wanted); };
  talk.ask("question");
  talk.receive(R"({"jsonrpc":"2.0","id":1,"result":"first"})");
  talk.receive(R"({"jsonrpc":"2.0","id":1,"result":"second"})");
  CHECK(talk.awaitOutcome() == "first");
  CHECK(awaited == std::vector<bool>{true, false});
}

TEST_CASE("closing fails open and later requests with the first reason") {
  Conversation talk;
  talk.ask("open");
  talk.peer.close("exited with code 1.");
  talk.peer.close("was shut down.");
  CHECK(talk.awaitOutcome() == "exited with code 1.");
  talk.outcome = nullptr;
  talk.ask("later");
  CHECK(talk.awaitOutcome() == "exited with code 1.");
  CHECK(talk.transport.sent.size() == 1);
}

TEST_CASE("a stopped request is cancelled in the dialect's words, unless it is the handshake") {
  Conversation talk({.cancelMethod = "notifications/cancelled", .cancelIdMember = "requestId"});
  std::stop_source stop;
  talk.ask("initialize", stop.get_token());
  talk.ask("tools/call", stop.get_token());
  stop.request_stop();
  CHECK(talk.awaitOutcome() == Cancelled().what());
  REQUIRE(talk.transport.sent.size() == 3);
  CHECK(talk.transport.sent[2]["method"] == "notifications/cancelled");
  CHECK(talk.transport.sent[2]["params"] == Json{{"requestId", 2}});
}

TEST_CASE("large and small messages keep their order, in both directions") {
  for (const Framing framing : {Framing::headers, Framing::lines}) {
    Pipe there = Pipe::open();
    Pipe back = Pipe::open();
    Peer client(std::move(back.read), std::move(there.write), {.framing = framing});
    Peer server(std::move(there.read), std::move(back.write), {.framing = framing});
    std::vector<std::string> texts;
    for (const size_t size : {size_t{1}, 5 * largeFrameBytes, size_t{2}, largeFrameBytes,
                              largeFrameBytes + 1, size_t{3}}) {
      texts.push_back(std::string(size, 'x') + "\n\"é");
    }
    std::vector<std::string> returned;
    server.onNotification("text",
                          [&](const JsonReader& params) { server.notify("text", params.json()); });
    client.onNotification("text", [&](const JsonReader& params) {
      returned.push_back(params.text());
      if (returned.size() == texts.size()) client.close();
    });
    const auto converse = [&]() -> Task<> {
      async::TaskGroup serving;
      serving.spawn(server.serve());
      for (const std::string& text : texts) client.notify("text", text);
      co_await client.serve();
      co_await client.finish();
      co_await server.finish();
      co_await serving.join();
    };
    async::run(converse());
    CHECK((returned == texts));
  }
}

}  // namespace
}  // namespace lockstep::protocol
