#include "server/http/client.hpp"

#include <doctest/doctest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "base/async/stream.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::http {
namespace {

/// A client, and the far end of its connections for the test to play.
class Wire {
 public:
  Wire() : listener_(listenAt(scratch_ / "s")) {}

  Client& client() { return client_; }
  Request request() const { return {.url = "http://test/", .unixSocket = scratch_ / "s"}; }

  /// Takes one connection and its request, and sends these bytes.
  Task<> answer(std::string bytes) {
    Fd connection;
    while (!connection) {
      co_await listener_.readable();
      connection.reset(::accept(listener_.fd(), nullptr, nullptr));
    }
    peer_.emplace(std::move(connection));
    std::array<char, 4096> request{};
    co_await peer_.value().readSome(request);
    co_await peer_.value().writeAll(bytes);
    sentAll_ = true;
  }

  bool sentAll() const { return sentAll_; }

 private:
  static Fd listenAt(const Path& path) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
    Fd socket(::socket(AF_UNIX, SOCK_STREAM, 0));
    REQUIRE(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) ==
            0);
    REQUIRE(::listen(socket.get(), 1) == 0);
    return socket;
  }

  testing::Scratch scratch_;
  async::Stream listener_;
  std::optional<async::Stream> peer_;
  Client client_;
  bool sentAll_ = false;
};

Task<> readLate(Wire& wire, size_t size) {
  async::TaskGroup server;
  server.spawn(
      wire.answer("HTTP/1.1 100 Continue\r\nX-Early: 1\r\n\r\n"
                  "HTTP/1.1 201 Made\r\nContent-Length: " +
                  std::to_string(size) + "\r\n\r\n" + std::string(size, 'x')));
  {
    Response response = co_await wire.client().send(wire.request(), {});
    CHECK(response.status() == 201);
    CHECK_FALSE(response.header("x-early"));
    CHECK(response.header("content-length") == std::to_string(size));
    // Far more rounds than the whole body would take if nothing held it up.
    for (int round = 0; round < 5000; ++round) co_await async::yield();
    CHECK_FALSE(wire.sentAll());
    const std::string body = co_await response.readAll(size, {});
    CHECK(body.size() == size);
  }
  co_await server.join();
  co_await wire.client().close();
}

TEST_CASE("http: a body that is not read holds up its sender, and then arrives whole") {
  Wire wire;
  async::run(readLate(wire, size_t{8} << 20));
}

Task<> sendAndDrop(Client& client, Request request) {
  co_await client.send(std::move(request), {});
}

TEST_CASE("http: other schemes and line breaks in headers are refused before anything is sent") {
  Wire wire;
  Request file = wire.request();
  file.url = "file:///dev/null";
  CHECK(testing::failureOf([&] { async::run(sendAndDrop(wire.client(), file)); }) ==
        "io_error: The URL must start with http:// or https://.");
  Request forged = wire.request();
  forged.headers = {{"x-key", "a\r\nx-other: b"}};
  CHECK(testing::failureOf([&] { async::run(sendAndDrop(wire.client(), forged)); }) ==
        "io_error: The header x-key has a line break in it.");
  async::run(wire.client().close());
}

TEST_CASE("http: Retry-After is seconds or a date") {
  using std::chrono::milliseconds;
  CHECK(parseRetryAfter("1.5") == milliseconds(1500));
  CHECK(parseRetryAfter("Wed, 21 Oct 2015 07:28:00 GMT") == milliseconds(0));
  CHECK(parseRetryAfter("Fri, 01 Jan 2100 00:00:00 GMT") > std::chrono::hours(24));
  for (const char* value : {"", "soon", "-1", "nan"}) CHECK_FALSE(parseRetryAfter(value));
}

}  // namespace
}  // namespace lockstep::http
