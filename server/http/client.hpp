#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/async/sync.hpp"
#include "base/failure.hpp"
#include "base/files.hpp"

namespace lockstep::http {

struct Header {
  std::string name;
  std::string value;
};

/// For AWS Signature Version 4.
struct AwsSigner {
  std::string region;
  std::string service;
  std::string accessKeyId;
  std::string secretAccessKey;
};

struct Request {
  std::string method = "GET";
  /// http or https only. Certificates are always verified.
  std::string url;
  std::vector<Header> headers;
  std::string body;
  /// If unset, `https_proxy` and its kin apply, except to loopback. Empty means none.
  std::optional<std::string> proxy;
  /// Trusted in place of the system's authorities. If unset, `SSL_CERT_FILE` and its kin apply.
  std::optional<Path> caFile;
  /// Connect here instead of to the URL's host.
  std::optional<Path> unixSocket;
  /// How long a wait for the headers, or for more of the body, may last.
  std::chrono::milliseconds stallTimeout = std::chrono::minutes(5);
  std::optional<AwsSigner> signer;
  /// If set, a compressed body is decoded, and the transfer is ended once it has given more than
  /// this many bytes. The sender is not held up, since a little input can decode to a great deal.
  std::optional<size_t> decodeUpTo;
};

/// There was no answer, or it broke off.
class TransportFailure : public Failure {
 public:
  enum class Kind {
    unreachable,
    stalled,
    cut,
    /// The server's certificate, or the file of authorities.
    untrusted,
    /// A bad URL or header, or a proxy that refuses.
    unusable,
  };

  TransportFailure(Kind kind, const std::string& message)
      : Failure(Fault::ioError, message), kind_(kind) {}

  Kind kind() const { return kind_; }
  bool mayPass() const { return kind_ != Kind::untrusted && kind_ != Kind::unusable; }

 private:
  Kind kind_;
};

/// The wait that a `Retry-After` value asks for, be it seconds or a date.
std::optional<std::chrono::milliseconds> parseRetryAfter(const std::string& value);

class Multi;
class Transfer;

/// A response whose headers have arrived. Destroying it ends the transfer. A body that is not read
/// holds up the sender instead of filling memory.
class Response {
 public:
  explicit Response(std::unique_ptr<Transfer> transfer);
  Response(Response&& other) noexcept;
  Response& operator=(Response&& other) noexcept;
  ~Response();

  int status() const;
  /// With names in lower case.
  const std::vector<Header>& headers() const;
  std::optional<std::string> header(std::string_view lowerCaseName) const;

  /// Waits for more of the body; empty is the end. Throws `TransportFailure` or `Cancelled`.
  Task<std::string> read(std::stop_token stop);
  /// The rest of the body. Throws `tooLarge` past the limit.
  Task<std::string> readAll(size_t limit, std::stop_token stop);

 private:
  std::unique_ptr<Transfer> transfer_;
};

/// HTTP on the event loop, reusing connections. It loads libcurl at the first request, and never
/// follows a redirect, so headers go only where they were addressed.
class Client {
 public:
  /// Ends when the headers have arrived, whatever the status. Throws `TransportFailure` or
  /// `Cancelled`.
  Task<Response> send(Request request, std::stop_token stop);

  /// Gives a response that is no longer needed a moment to end, so that its connection is reused.
  void release(Response response);

  /// Await this before destroying a client that was used. The connections close once the last
  /// response is destroyed.
  Task<> close();

 private:
  std::shared_ptr<Multi> multi_;
  async::TaskGroup released_;
  std::stop_source closing_;
  bool needsBundle_ = false;
};

}  // namespace lockstep::http
