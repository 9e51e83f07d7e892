#include "server/http/client.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <utility>

#include "server/http/multi.hpp"
#include "server/http/transfer.hpp"

namespace lockstep::http {
namespace {

Task<Response> startTransfer(std::shared_ptr<Multi> multi, std::shared_ptr<const Request> request,
                             Transfer::Authorities authorities, std::stop_token stop) {
  auto transfer = std::make_unique<Transfer>(std::move(multi), std::move(request), authorities);
  co_await transfer->awaitHeaders(std::move(stop));
  co_return Response(std::move(transfer));
}

Task<> readToEnd(Response response, std::stop_token closing) {
  constexpr size_t mostLeftOver = size_t{64} << 10;
  const async::Deadline patience(closing, std::chrono::seconds(2));
  try {
    co_await response.readAll(mostLeftOver, patience.token());
  } catch (const Failure&) {
    co_return;  // All that is lost is the connection.
  }
}

}  // namespace

std::optional<std::chrono::milliseconds> parseRetryAfter(const std::string& value) {
  char* end = nullptr;
  double seconds = std::strtod(value.c_str(), &end);
  if (end == value.c_str() || *end != '\0') {
    const time_t date = loaded<Curl>().parseDate(value.c_str(), nullptr);
    if (date < 0) return std::nullopt;
    // Not `std::time`, which lags by up to a tick and so would add a second now and then.
    const time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
    seconds = std::max(0.0, std::difftime(date, now));
  }
  if (std::isnan(seconds) || seconds < 0) return std::nullopt;
  constexpr double aYear = 365.0 * 24 * 60 * 60;
  return std::chrono::milliseconds(std::llround(std::min(seconds, aYear) * 1000));
}

Response::Response(std::unique_ptr<Transfer> transfer) : transfer_(std::move(transfer)) {}
Response::Response(Response&& other) noexcept = default;
Response& Response::operator=(Response&& other) noexcept = default;
Response::~Response() = default;

int Response::status() const { return transfer_->status(); }

const std::vector<Header>& Response::headers() const { return transfer_->headers(); }

std::optional<std::string> Response::header(std::string_view lowerCaseName) const {
  for (const auto& [name, value] : headers()) {
    if (name == lowerCaseName) return value;
  }
  return std::nullopt;
}

Task<std::string> Response::read(std::stop_token stop) { return transfer_->read(std::move(stop)); }

Task<std::string> Response::readAll(size_t limit, std::stop_token stop) {
  std::string body;
  while (true) {
    const std::string more = co_await read(stop);
    if (more.empty()) co_return body;
    body += more;
    if (body.size() > limit) {
      throw Failure(Fault::tooLarge, fmt::format("The response is over {} bytes.", limit));
    }
  }
}

Task<Response> Client::send(Request request, std::stop_token stop) {
  if (!multi_) {
    const auto load = [] { loaded<Curl>(); };
    co_await async::offload(load);
  }
  async::throwIfCancelled(stop);
  // Another request may have made it during the wait.
  if (!multi_) multi_ = std::make_shared<Multi>();
  const std::shared_ptr<Multi> multi = multi_;
  const auto shared = std::make_shared<const Request>(std::move(request));
  // Parsing the bundle of authorities holds up the loop for many milliseconds at each connection.
  // The folder is trusted too and costs nothing, and a failed handshake has sent no request.
  if (!needsBundle_ && Transfer::hasAuthorityFolder(*shared)) {
    try {
      co_return co_await startTransfer(multi, shared, Transfer::Authorities::folderOnly, stop);
    } catch (const TransportFailure& failure) {
      if (failure.kind() != TransportFailure::Kind::untrusted) throw;
      needsBundle_ = true;
    }
  }
  co_return co_await startTransfer(multi, shared, Transfer::Authorities::all, stop);
}

void Client::release(Response response) {
  released_.spawn(readToEnd(std::move(response), closing_.get_token()));
}

Task<> Client::close() {
  std::exchange(closing_, {}).request_stop();
  co_await released_.join();
  multi_.reset();
  // The waits on the sockets end in the next round.
  co_await async::yield();
}

}  // namespace lockstep::http
