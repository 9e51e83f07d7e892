#include "server/far/connection.hpp"

#include <fmt/format.h>

#include "base/async/scope.hpp"
#include "base/digest.hpp"
#include "base/shell_word.hpp"
#include "base/text.hpp"
#include "server/far/install.hpp"

namespace lockstep::far {
namespace {

Task<Path> resolveFolder(Shell& shell, const Route& route, const std::string& folder,
                         std::stop_token stop) {
  std::string word = asShellWord(folder.starts_with('/') ? folder : "./" + folder);
  if (folder == "~" || folder.starts_with("~/")) word = "\"$HOME\"" + asShellWord(folder.substr(1));
  const std::string real =
      co_await shell.ask(fmt::format(R"sh(say "$(cd {} 2>/dev/null && pwd -P)")sh", word), stop);
  if (!real.starts_with('/')) {
    throw Failure(Fault::notFound,
                  fmt::format("There is no folder {} behind {}, or it cannot be entered. Say where "
                              "the workspace is there, with `--map LOCAL=REMOTE` or your editor's "
                              "setting for it.",
                              printable(folder), route.label()));
  }
  co_return Path(real).lexically_normal();
}

}  // namespace

Connection::Connection(Home& home, Route route)
    : home_(home), route_(std::move(route)), shell_(std::make_unique<Shell>(home_, route_)) {}

Connection::~Connection() = default;

Task<std::unique_ptr<Connection>> Connection::open(Home& home, Route route, std::stop_token stop) {
  auto connection = std::make_unique<Connection>(home, std::move(route));
  co_await async::onFailure(connection->start(stop),
                            connection->shell_->close(std::chrono::seconds(1)));
  co_return connection;
}

Task<> Connection::start(std::stop_token stop) {
  co_await shell_->logIn(stop);
  if (!shell_->skipped().empty() && route_.onProgress) {
    route_.onProgress(fmt::format("{} printed a login banner, which was skipped: \"{}\"",
                                  route_.label(), shell_->skipped()));
  }
  for (const std::string& folder : route_.folders) {
    Path real = co_await resolveFolder(*shell_, route_, folder, stop);
    folders_.push_back(std::move(real));
  }
  co_await findOrCopyProgram(home_, *shell_, route_, stop);
  if (route_.name.empty()) route_.name = randomHex(6);
  co_await shell_->handOver(fmt::format(R"(exec "$program" {} {} {})", farOption,
                                        asShellWord(route_.role), asShellWord(route_.name)),
                            greeting(), stop);
  sandbox::Streams& streams = shell_->streams();
  link_.emplace(std::exchange(streams.output, {}).value(), std::exchange(streams.input, {}).value(),
                route_.timeout);
  link_->tunnels().service = std::bind_front(&Home::serveModelRequest, &home_);
  lendSettings();
}

void Connection::lendSettings() {
  Json lent = home_.lent();
  if (lent == lent_) return;
  lent_ = std::move(lent);
  const std::string text = lent_.dump();
  link().sendPacket({Packet::Kind::settings, 0, text});
}

Task<std::string> Connection::close() {
  co_await link().finish();
  const std::string reason = link().reason();
  link_.reset();
  co_await shell_->close(std::chrono::seconds(reason.empty() ? 5 : 0));
  co_return reason.empty() ? shell_->ending() : printable(reason);
}

}  // namespace lockstep::far
