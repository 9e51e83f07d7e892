#include "server/model/exchange.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "base/url.hpp"
#include "server/model/decoder.hpp"

namespace lockstep::model {
namespace {

constexpr size_t longestErrorBody = size_t{256} << 10;
constexpr size_t longestModelList = size_t{32} << 20;

/// Passes on, redacted, what has been added to a text that only grows.
class DeltaRelay {
 public:
  DeltaRelay(const secrets::Redactor& redactor,
             const std::function<void(std::string_view)>& listener)
      : redacting_(redactor), listener_(&listener) {}

  void update(std::string_view text) {
    if (text.size() > seen_) tell(redacting_.feed(text.substr(std::exchange(seen_, text.size()))));
  }
  void finish() { tell(redacting_.finish()); }

 private:
  void tell(const std::string& delta) const {
    if (!delta.empty() && *listener_) (*listener_)(delta);
  }

  secrets::RedactingStream redacting_;
  const std::function<void(std::string_view)>* listener_;
  size_t seen_ = 0;
};

std::optional<std::chrono::milliseconds> requestedWait(const http::Response& response) {
  if (const auto wait = http::parseRetryAfter(response.header("retry-after-ms").value_or(""))) {
    return *wait / 1000;
  }
  return http::parseRetryAfter(response.header("retry-after").value_or(""));
}

bool statusMayPass(int status) { return status == 408 || status == 409 || status >= 500; }

}  // namespace

std::string explainTransport(const http::TransportFailure& failure, const Provider& provider) {
  using Kind = http::TransportFailure::Kind;
  const std::string setting = "`providers." + provider.name;
  std::string advice;
  if (failure.kind() == Kind::untrusted) {
    advice = fmt::format(" If a private authority signed it, name that in {}.caFile`.", setting);
  } else if (failure.kind() == Kind::stalled) {
    advice = fmt::format(" A slow model may need a longer {}.stallTimeout`.", setting);
  } else if (failure.kind() != Kind::cut) {
    const bool local = Url::parse(provider.baseUrl).isLoopback() && !provider.settings.httpProxy;
    advice =
        fmt::format(" Check {} and {}.baseUrl`.",
                    local ? "that the server is running" : "the network, any HTTP proxy", setting);
  }
  return failure.what() + advice;
}

Task<Reply> Exchange::complete(const Target& target, const std::string& body,
                               const Observer& observer, std::stop_token stop) {
  try {
    http::Response response = co_await open(Route::complete, target.model, body, stop);
    co_return co_await stream(target, std::move(response), observer, stop);
  } catch (const http::TransportFailure& failure) {
    rejectTransport(failure);
  } catch (const Rejection& rejection) {
    if (!rejection.error().isMalformedCall()) throw;
    const std::string reason = quote(rejection.error().message);
    co_return Reply{.flaw = fmt::format("wrote a tool call that {} could not read ({})",
                                        provider_->name,
                                        std::string_view(reason).substr(0, reason.size() - 1))};
  }
}

Task<Json> Exchange::ask(Route route, const std::string& model, std::stop_token stop) {
  std::string body;
  try {
    http::Response response = co_await open(route, model, body, stop);
    body = co_await response.readAll(longestModelList, stop);
  } catch (const http::TransportFailure& failure) {
    rejectTransport(failure);
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::tooLarge) throw;
    throw Failure(Fault::tooLarge,
                  fmt::format("The list of models of {} is over {} MiB. Name the model in the "
                              "settings.",
                              provider_->name, longestModelList >> 20));
  }
  const auto parse = [&] { return Json::tryParse(body).value_or(Json()); };
  co_return co_await async::offload(parse);
}

Task<http::Response> Exchange::open(Route route, const std::string& model, const std::string& body,
                                    std::stop_token stop) {
  http::Response response = co_await gateway_->send(*provider_, route, model, body, stop);
  if (response.status() < 300) co_return response;
  std::string explanation;
  const async::Deadline patience(stop, std::chrono::seconds(10));
  try {
    explanation = co_await response.readAll(longestErrorBody, patience.token());
  } catch (const Failure&) {
    // The status is enough to go on.
    async::throwIfCancelled(stop);
  }
  rejectStatus(response, explanation);
}

Task<Reply> Exchange::stream(const Target& target, http::Response response,
                             const Observer& observer, std::stop_token stop) {
  const std::unique_ptr<Decoder> decoder = makeDecoder(provider_->api);
  DeltaRelay reasoning(*redactor_, observer.onReasoning);
  DeltaRelay text(*redactor_, observer.onText);
  std::string beforeEvents;
  bool more = true;
  while (more && !decoder->ended()) {
    const std::string bytes = co_await response.read(stop);
    more = !bytes.empty();
    more ? decoder->feed(bytes) : decoder->close();
    if (!decoder->sawEvents() && beforeEvents.size() < longestErrorBody) beforeEvents += bytes;
    reasoning.update(decoder->reasoning());
    text.update(decoder->text());
  }

  const std::string& name = provider_->name;
  std::optional<ProviderError> error = decoder->error();
  const bool isStream =
      asciiLower(response.header("content-type").value_or("")).starts_with("text/event-stream");
  if (!decoder->sawEvents() && !isStream) {
    error = ProviderError::fromText(beforeEvents);
    error->message = fmt::format(
        "it sent no event stream, so check `providers.{}.baseUrl` and `api`. It said: {}", name,
        error->message);
  }
  if (error) {
    const std::string message =
        fmt::format("{} failed in its reply: {}", name, quote(error->message));
    if (error->isMalformedCall()) throw Rejection(message, *error);
    if (error->isOverflow()) throw ContextOverflow(message);
    if (error->mentions({"image"}) && !error->isRateLimit()) throw Rejection(message, *error);
    if (error->mayPass()) throw RetryableFailure(message, error->wait);
    if (!decoder->sawEvents()) throw Failure(Fault::ioError, message);
    throw Rejection(message, *error);
  }
  if (!decoder->ended())
    throw RetryableFailure(fmt::format("The reply from {} broke off before its end.", name));
  reasoning.finish();
  text.finish();
  gateway_->release(std::move(response));
  co_return decoder->reply(target);
}

void Exchange::rejectStatus(const http::Response& response, const std::string& body) const {
  const int status = response.status();
  const ProviderError error = ProviderError::fromText(body);
  const std::string message = fmt::format(
      "{} answered HTTP {}{}{}", provider_->name, status,
      trim(error.message).empty() ? "." : ": " + quote(error.message), adviceFor(response));
  if (error.isMalformedCall()) throw Rejection(message, error);
  const bool refused = status == 400 || status == 413 || status == 422;
  // Groq answers 413 to a request that is over its tokens for a minute.
  const bool rateLimit = status == 429 || (refused && error.isRateLimit());
  if (!rateLimit && status != 401 && (status == 413 || error.isOverflow()))
    throw ContextOverflow(message);
  const std::optional<std::string> verdict = response.header("x-should-retry");
  // OpenRouter answers 404, and llama.cpp 500, to an image that the model cannot take.
  if (!rateLimit && verdict != "true" && (refused || error.mentions({"image"})))
    throw Rejection(message, error);
  if (verdict == "true" ||
      (verdict != "false" && (rateLimit || statusMayPass(status)) && !error.isOutOfCredit())) {
    const std::optional<std::chrono::milliseconds> wait = requestedWait(response);
    throw RetryableFailure(message, wait ? wait : error.wait);
  }
  throw Failure(Fault::ioError, message);
}

void Exchange::rejectTransport(const http::TransportFailure& failure) const {
  const std::string message = redactor_->redacted(explainTransport(failure, *provider_));
  if (failure.mayPass()) throw RetryableFailure(message);
  throw Failure(Fault::ioError, message);
}

std::string Exchange::adviceFor(const http::Response& response) const {
  const int status = response.status();
  const std::string& name = provider_->name;
  if (status < 400) {
    const std::string location = redactor_->redacted(response.header("location").value_or(""));
    return fmt::format(
        " Lockstep follows no redirect, since the key would go too. If you trust {}, put it in "
        "`providers.{}.baseUrl`.",
        firstLine(location, 200), name);
  }
  if (status == 401 || status == 403) {
    const std::optional<std::string> origin = gateway_->keyOrigin(*provider_);
    return origin ? fmt::format(" The key came from {}.", *origin)
                  : " No key was sent. " + Keyring::advice(*provider_);
  }
  if (status == 404) {
    const bool versioned = Url::parse(provider_->baseUrl).rest.find("/v") != std::string_view::npos;
    return fmt::format(" Check the model's name and `providers.{}.baseUrl`{}.", name,
                       versioned ? "" : ", which for most servers ends in /v1");
  }
  return {};
}

std::string Exchange::quote(const std::string& text) const {
  constexpr size_t longestQuote = 600;
  // Redacted first, or the cut could leave half a key that nothing would recognise.
  std::string clean = redactor_->redacted(text);
  std::replace_if(
      clean.begin(), clean.end(), [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
  clean = printable(firstLine(trim(clean), longestQuote));
  return clean.ends_with('.') ? clean : clean + ".";
}

}  // namespace lockstep::model
