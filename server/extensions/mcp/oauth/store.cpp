#include "server/extensions/mcp/oauth/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include "base/async/loop.hpp"
#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::extensions::oauth {
namespace {

constexpr int64_t loginFormat = 1;

Path loginFolder(const config::Paths& paths) { return paths.state / "mcp-logins"; }

std::optional<Login> readLogin(const Path& file) {
  const std::optional<std::string> bytes = readFileIfPresent(file);
  if (!bytes) return std::nullopt;
  // The parser's own message could quote part of a token.
  const Json stored = Json::tryParse(*bytes).value_or(Json());
  if (stored["format"].integer() == loginFormat && stored["accessToken"].isString())
    return events::decode<Login>(stored);
  throw Failure(Fault::ioError,
                fmt::format("has a sign-in that is damaged or from a newer Lockstep, in {}. Run "
                            "`lockstep login` for it again.",
                            file.string()));
}

}  // namespace

void Login::addSecretsTo(secrets::Redactor& redactor) const {
  redactor.add(accessToken);
  redactor.add(refreshToken);
  redactor.add(clientSecret);
}

void redactAllLogins(const config::Paths& paths, secrets::Redactor& redactor) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(loginFolder(paths), error)) {
    if (entry.path().extension() != ".json") continue;
    try {
      if (const std::optional<Login> login = readLogin(entry.path())) login->addSecretsTo(redactor);
    } catch (const Failure&) {
      continue;
    }
  }
}

LoginFile::LoginFile(const config::Paths& paths, std::string_view url)
    : path_(loginFolder(paths) / (digestOf(url).substr(0, 32) + ".json")) {}

std::optional<Login> LoginFile::read() const { return readLogin(path_); }

void LoginFile::write(const Login& login) const {
  Json stored = events::encode(login);
  stored.set("format", loginFormat);
  writePrivateFile(path_, stored.dump() + "\n", Durability::synced);
}

bool LoginFile::remove() const { return std::filesystem::remove(path_); }

Task<Fd> LoginFile::lock(std::stop_token stop) const {
  makePrivateFolders(path_.parent_path());
  Fd held = openFile(Path(path_).replace_extension(".lock"), O_RDWR | O_CREAT);
  while (::flock(held.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) throwSystemError("Cannot lock the stored sign-in");
    co_await async::sleep(std::chrono::milliseconds(50), stop);
  }
  co_return held;
}

}  // namespace lockstep::extensions::oauth
