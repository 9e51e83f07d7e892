#include "server/secrets/logins.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>

#include "base/failure.hpp"
#include "protocol/json.hpp"

namespace lockstep::secrets {
namespace {

constexpr int64_t loginsFormat = 1;

}  // namespace

Path loginsFile(const Path& state) { return state / "keys.json"; }

std::map<std::string, std::string> readLogins(const Path& state) {
  const Path file = loginsFile(state);
  const std::optional<std::string> bytes = readFileIfPresent(file);
  if (!bytes) return {};
  // The parser's own message could quote part of a key.
  const Json stored = Json::tryParse(*bytes).value_or(Json());
  if (stored["format"].integer() > loginsFormat) {
    throw Failure(
        Fault::unsupported,
        fmt::format("{} was written by a newer Lockstep. Upgrade this one.", file.string()));
  }
  if (stored["format"].integer() != loginsFormat || !stored["keys"].isObject()) {
    throw Failure(
        Fault::ioError,
        fmt::format("{} is damaged. Delete it and run `lockstep login` again.", file.string()));
  }
  std::map<std::string, std::string> logins;
  for (const auto& [provider, key] : stored["keys"].members()) logins[provider] = key.text();
  return logins;
}

bool changeLogin(const Path& state, const std::string& provider,
                 const std::optional<std::string>& key) {
  makePrivateFolders(state);
  const Fd lock = openFile(state / "keys.lock", O_RDWR | O_CREAT);
  if (::flock(lock.get(), LOCK_EX) != 0) throwSystemError("Cannot lock the stored keys");
  std::map<std::string, std::string> logins = readLogins(state);
  const bool existed = logins.erase(provider) > 0;
  if (key) logins[provider] = *key;
  Json keys = Json::object();
  for (const auto& [name, value] : logins) keys.set(name, value);
  const Json stored{{"format", loginsFormat}, {"keys", std::move(keys)}};
  writePrivateFile(loginsFile(state), stored.dump() + "\n", Durability::synced);
  return existed;
}

bool isWellFormedKey(std::string_view key) {
  constexpr size_t longestKey = size_t{16} << 10;
  return !key.empty() && key.size() <= longestKey &&
         std::all_of(key.begin(), key.end(), [](char byte) { return byte > ' ' && byte <= '~'; });
}

}  // namespace lockstep::secrets
