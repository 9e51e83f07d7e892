#include "server/extensions/mcp/oauth/bearer.hpp"

#include <fmt/format.h>

#include "server/secrets/redactor.hpp"

namespace lockstep::extensions::oauth {
namespace {

std::string whyNotRenewed(const std::exception& error) {
  return fmt::format(" Its token could not be renewed. {}", error.what());
}

}  // namespace

Bearer::Bearer(const Services& services, const std::string& url)
    : file_(services.paths, url),
      endpoints_(services.settings.team, url),
      redactor_(services.tokenRedactor) {}

std::optional<Login> Bearer::read() {
  std::optional<Login> login = file_.read();
  if (login) login->addSecretsTo(redactor_);
  return login;
}

Task<std::string> Bearer::token(std::stop_token stop) {
  const std::optional<Login> login = read();
  if (!login) co_return std::string();
  const bool due = login->renewAt != 0 && secondsNow() >= login->renewAt;
  if (!due || login->refreshToken.empty()) co_return login->accessToken;
  co_return co_await replace(login->accessToken, std::move(stop));
}

Task<std::string> Bearer::replace(std::string stale, std::stop_token stop) {
  if (renewal_ == nullptr) tasks_.spawn(renew(std::move(stale)));
  while (renewal_ != nullptr) co_await renewed_.wait(stop);
  const std::optional<Login> login = read();
  co_return login ? login->accessToken : std::string();
}

Task<> Bearer::renew(std::string stale) {
  const std::stop_token never;
  async::Deadline limit(never, std::chrono::minutes(1));
  renewal_ = &limit;
  try {
    co_await renewStored(stale, limit.token());
  } catch (const std::exception& error) {
    diagnostics_ = whyNotRenewed(error);
  }
  renewal_ = nullptr;
  renewed_.notify();
}

Task<> Bearer::renewStored(const std::string& stale, std::stop_token stop) {
  const Fd lock = co_await file_.lock(stop);
  std::optional<Login> stored = read();
  // Another process may have renewed it already.
  if (!stored || stored->accessToken != stale || stored->refreshToken.empty()) co_return;
  Login& login = *stored;
  const Form grant = {{"grant_type", "refresh_token"}, {"refresh_token", login.refreshToken}};
  try {
    co_await endpoints_.redeem(login, grant, stop);
    diagnostics_.clear();
  } catch (const GrantRefused& refusal) {
    diagnostics_ = whyNotRenewed(refusal);
    login.refreshToken.clear();
  }
  const auto store = [&] { file_.write(login); };
  co_await async::offload(store);
}

Task<> Bearer::close() {
  if (renewal_ != nullptr) renewal_->restart(std::chrono::seconds(3));
  co_await tasks_.join();
  co_await endpoints_.close();
}

}  // namespace lockstep::extensions::oauth
