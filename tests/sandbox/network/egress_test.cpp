#include <doctest/doctest.h>

#include "base/text.hpp"
#include "sandbox/network/egress_request.hpp"
#include "sandbox/network/upstream.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::sandbox {
namespace {

using testing::failureOf;

bool listAllows(const std::string& pattern, std::string_view target) {
  return HostList(std::vector{pattern}).allows(Endpoint::parse(target).value());
}

TEST_CASE("only the Internet's addresses are public") {
  for (const std::string_view text :
       split("0.0.0.0 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.1 169.254.0.1 "
             "172.16.0.0 "
             "172.31.255.255 192.0.0.8 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 "
             "::ffff:127.0.0.1 ::ffff:a00:1 ::10.0.0.1 fe80::1 fc00::1 fd12::1 fec0::1 ff02::1 "
             "64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1",
             ' ')) {
    CAPTURE(std::string(text));
    CHECK_FALSE(IpAddress::parse(text).value().isPublic());
  }
  for (const std::string_view text : split(
           "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.1 172.15.255.255 172.32.0.0 "
           "223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1:: 2001:200::1 2a00::1",
           ' ')) {
    CAPTURE(std::string(text));
    CHECK(IpAddress::parse(text).value().isPublic());
  }
}

TEST_CASE("a list matches hosts and ports, however they are spelled") {
  CHECK(listAllows("Example.COM", "example.com.:8080"));
  CHECK(listAllows("example.com:443", "example.com:443"));
  CHECK(listAllows("*.example.com", "a.b.example.com:443"));
  CHECK(listAllows("::1", "[0:0::1]:80"));
  CHECK(listAllows("127.0.0.1:80", "[::ffff:127.0.0.1]:80"));
  CHECK_FALSE(listAllows("example.com:443", "example.com:80"));
  CHECK_FALSE(listAllows("example.com", "a.example.com:80"));
  CHECK_FALSE(listAllows("*.example.com", "example.com:80"));
  CHECK_FALSE(listAllows("*.example.com", "badexample.com:80"));
  CHECK_FALSE(listAllows("*.0.0.1", "127.0.0.1:80"));
  for (const std::string bad :
       {"", "*", "*.", "a.*.com", "https://a.com", "a.com/x", "a.com:0", "a.com:65536",
        "a.com:", "u@a.com", "a..com", "[a.com]", "a b", "é.com"}) {
    CAPTURE(bad);
    CHECK(failureOf([&] { listAllows(bad, "a.com:80"); }).starts_with("invalid_arguments"));
  }
}

TEST_CASE("a private address must be listed itself, whatever name led to it") {
  const HostList hosts(std::vector<std::string>{"example.com", "10.0.0.1:443"});
  CHECK(hosts.allowsAddress(IpAddress::parse("11.0.0.1").value(), 80));
  CHECK(hosts.allowsAddress(IpAddress::parse("10.0.0.1").value(), 443));
  CHECK_FALSE(hosts.allowsAddress(IpAddress::parse("10.0.0.1").value(), 80));
  CHECK_FALSE(hosts.allowsAddress(IpAddress::parse("127.0.0.1").value(), 443));
}

TEST_CASE("a request is passed on without the credential, for the host that was checked") {
  const EgressRequest request = EgressRequest::parse(
      "POST http://Example.com?q HTTP/1.1\r\nHost: other.example\r\nProxy-Authorization: Basic "
      "x\r\n"
      "Connection: keep-alive\r\nContent-Length: 5\r\nAccept: */*");
  CHECK(request.target.toString() == "example.com:80");
  CHECK(request.authorization == "Basic x");
  CHECK(request.head.bodyBytes == 5);
  CHECK(request.forwarded(false, "") ==
        "POST /?q HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n"
        "Content-Length: 5\r\nAccept: */*\r\n\r\n");
}

TEST_CASE("a request that another hop might read differently is refused") {
  const std::string get = "GET http://a.com/ HTTP/1.1\r\n";
  for (const std::string& head :
       {std::string(), std::string("GET / HTTP/1.1"), std::string("CONNECT a.com HTTP/1.1"),
        std::string("GET http://a.com@b.com/ HTTP/1.1"),
        std::string("GET http://a.com\\.b.com/ HTTP/1.1"),
        get + "Content-Length: 1\r\nTransfer-Encoding: chunked", get + "Content-Length: 1x",
        get + "Transfer-Encoding: gzip, chunked", get + "Content-Length : 1", get + "A: b\r\n c",
        get + "A: b\rContent-Length: 1", get + "\nGET http://b.com/ HTTP/1.1"}) {
    CAPTURE(head);
    CHECK(failureOf([&] { EgressRequest::parse(head); }).starts_with("invalid_arguments"));
  }
}

TEST_CASE("the user's proxy is chosen by the usual variables") {
  const Environment user = {{"HTTPS_PROXY", "http://me:p%40ss@proxy.example:3128/"},
                            {"http_proxy", "socks5://proxy.example"},
                            {"NO_PROXY", "localhost, .inside.example"}};
  const Upstream upstream = Upstream::find(user, {"a.example", 443}, true).value();
  CHECK(upstream.endpoint.toString() == "proxy.example:3128");
  CHECK(upstream.authorization == "Proxy-Authorization: Basic bWU6cEBzcw==\r\n");
  CHECK_FALSE(Upstream::find(user, {"a.inside.example", 443}, true).has_value());
  CHECK_FALSE(Upstream::find({}, {"a.example", 443}, true).has_value());
  CHECK(failureOf([&] {
          Upstream::find(user, {"a.example", 80}, false);
        }).starts_with("unsupported"));
}

}  // namespace
}  // namespace lockstep::sandbox
