#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/model/errors.hpp"
#include "server/model/gateway.hpp"
#include "server/model/types.hpp"

namespace lockstep::model {

/// A fault that may be gone on the next try.
class RetryableFailure : public Failure {
 public:
  explicit RetryableFailure(const std::string& message,
                            std::optional<std::chrono::milliseconds> wait = {})
      : Failure(Fault::ioError, message), wait_(wait) {}

  /// How long the provider asked us to wait.
  std::optional<std::chrono::milliseconds> wait() const { return wait_; }

 private:
  std::optional<std::chrono::milliseconds> wait_;
};

/// A refusal with the provider's own error, which may point to a remedy.
class Rejection : public RequestRefused {
 public:
  Rejection(const std::string& message, ProviderError error)
      : RequestRefused(message), error_(std::make_shared<const ProviderError>(std::move(error))) {}

  const ProviderError& error() const { return *error_; }

 private:
  // Shared, so that copying the exception cannot throw.
  std::shared_ptr<const ProviderError> error_;
};

/// Sends requests to one provider, without retrying. Each fault becomes a `Failure` that says what
/// to do about it, with no key in it: a `RetryableFailure` if it is worth another try.
class Exchange {
 public:
  /// The arguments must outlive this.
  Exchange(Gateway& gateway, const secrets::Redactor& redactor, const Provider& provider)
      : gateway_(&gateway), redactor_(&redactor), provider_(&provider) {}

  Task<Reply> complete(const Target& target, const std::string& body, const Observer& observer,
                       std::stop_token stop);
  /// For the routes that answer with JSON. Null if the answer is something else.
  Task<Json> ask(Route route, const std::string& model, std::stop_token stop);

 private:
  Task<http::Response> open(Route route, const std::string& model, const std::string& body,
                            std::stop_token stop);
  Task<Reply> stream(const Target& target, http::Response response, const Observer& observer,
                     std::stop_token stop);

  [[noreturn]] void rejectStatus(const http::Response& response, const std::string& body) const;
  [[noreturn]] void rejectTransport(const http::TransportFailure& failure) const;
  std::string adviceFor(const http::Response& response) const;
  /// A provider's words as one short sentence.
  std::string quote(const std::string& text) const;

  Gateway* gateway_;
  const secrets::Redactor* redactor_;
  const Provider* provider_;
};

/// The failure's message, and what to do about it.
std::string explainTransport(const http::TransportFailure& failure, const Provider& provider);

}  // namespace lockstep::model
