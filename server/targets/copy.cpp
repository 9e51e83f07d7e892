#include "server/targets/copy.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "server/targets/untrusted.hpp"
#include "server/targets/wire.hpp"

namespace lockstep::targets {
namespace {

/// About as much as it takes in memory.
size_t weightOf(const Json& value) {
  size_t bytes = sizeof(Json) + value.text().size();
  for (const Json& item : value.items()) bytes += weightOf(item);
  for (const auto& [key, member] : value.members()) bytes += key.size() + weightOf(member);
  return bytes;
}

}  // namespace

Task<> Copy::connect(Pod::Progress tell, far::OfferCopy offerCopy, std::stop_token stop) {
  far::Route route{.role = std::string(workerRole), .onProgress = tell};
  if (target_.cluster) {
    route.command = co_await pod_.emplace(home_, target_).start(tell, stop);
  } else {
    route.command = far::splitCommand(target_.via);
    route.offerCopy = std::move(offerCopy);
  }
  connection_ = co_await far::Connection::open(home_, std::move(route), stop);
  // The user may have taken long to answer. Only a pod has been running meanwhile.
  if (!pod_) startedAt_ = std::chrono::steady_clock::now();
  peer_.emplace(connection_->link(), protocol::Dialect());
  peer_->onNotification("copy/line",
                        [this](const JsonReader& line) { receive(true, line.json()); });
  peer_->onNotification("copy/delta",
                        [this](const JsonReader& delta) { receive(false, delta.json()); });
  deadline_.start(target_.deadline - age(), [this] {
    drop(fmt::format("It has reached the target's `deadline` of {} s.", target_.deadline.count()));
  });
  serving_.spawn(serve());
}

Task<> Copy::serve() {
  co_await peer_->serve();
  arrived.notify();
}

void Copy::count(const Json& received) {
  receivedBytes_ += weightOf(received);
  if (receivedBytes_ <= mostBytesInTurn) return;
  drop(fmt::format("It sent over {} MiB in one turn. Have git ignore what its commands generate.",
                   mostBytesInTurn >> 20));
}

void Copy::receive(bool isLine, const Json& params) {
  count(params);
  if (connected()) items.push_back({isLine, params});
  arrived.notify();
}

Task<Json> Copy::ask(std::string method, Json params, std::stop_token stop) {
  Json answer;
  try {
    answer = co_await peer_->request(std::move(method), std::move(params), std::move(stop));
  } catch (const protocol::RpcError& error) {
    throw Failure(Fault::ioError, printable(firstLine(error.what(), 600)));
  }
  count(answer);
  co_return unwrapAnswer(std::move(answer));
}

void Copy::beginTurn() {
  receivedBytes_ = 0;
  connection_->lendSettings();
}

void Copy::drop(std::string reason) {
  if (!connected()) return;
  droppedFor_ = std::move(reason);
  peer_->close();
}

Task<std::string> Copy::end() {
  deadline_.cancel();
  std::string why = droppedFor_;
  const bool lost = peer_ && peer_->closed() && why.empty();
  if (peer_) {
    peer_->close();
    co_await serving_.join();
    co_await peer_->finish();
    std::string ending = co_await connection_->close();
    if (lost) why = std::move(ending);
  }
  if (!pod_) co_return why;
  if (lost) {
    const std::optional<std::string> cause = co_await pod_->whyLost();
    if (cause) why = *cause;
  }
  co_await pod_->remove();
  co_return why;
}

}  // namespace lockstep::targets
