#include "server/http/multi.hpp"

#include <chrono>
#include <new>
#include <stop_token>

#include "base/async/stream.hpp"
#include "server/http/transfer.hpp"

namespace lockstep::http {

/// Waits on a duplicate of one of libcurl's sockets, which libcurl may close at any time.
struct Multi::Watch {
  explicit Watch(curl_socket_t socket) : stream(Fd::duplicate(socket)) {}

  async::Stream stream;
  /// Sets of CURL_POLL_IN and CURL_POLL_OUT.
  int wanted = 0;
  int pumping = 0;
  std::stop_source removed;
};

Multi::Multi() : handle_(curl_.multiInit()) {
  if (handle_ == nullptr) throw std::bad_alloc();
  constexpr long idleConnections = 16;
  curl_.multiOption(handle_, CURLMOPT_MAXCONNECTS, idleConnections);
  curl_.multiOption(handle_, CURLMOPT_SOCKETFUNCTION, &Multi::onSocket);
  curl_.multiOption(handle_, CURLMOPT_SOCKETDATA, this);
  curl_.multiOption(handle_, CURLMOPT_TIMERFUNCTION, &Multi::onTimer);
  curl_.multiOption(handle_, CURLMOPT_TIMERDATA, this);
#if LIBCURL_VERSION_NUM >= 0x081400
  // Name lookups belong to this handle, whose end would otherwise wait for them.
  curl_.multiOption(handle_, CURLMOPT_QUICK_EXIT, 1L);
#endif
}

Multi::~Multi() {
  curl_.multiCleanup(handle_);
  for (const auto& [socket, watch] : watches_) watch->removed.request_stop();
}

void Multi::add(CURL* easy, Transfer& transfer) {
  transfers_[easy] = &transfer;
  if (curl_.multiAdd(handle_, easy) != CURLM_OK) transfer.abort("libcurl refused the request");
  act(CURL_SOCKET_TIMEOUT, 0);
}

void Multi::remove(CURL* easy) {
  if (transfers_.erase(easy) > 0) curl_.multiRemove(handle_, easy);
}

int Multi::onSocket(CURL* easy, curl_socket_t socket, int what, void* self, void* /*unused*/) {
  Multi& multi = *static_cast<Multi*>(self);
  try {
    multi.watch(socket, what);
  } catch (const std::exception& error) {
    // Reporting it to libcurl would end every other transfer too.
    const auto found = multi.transfers_.find(easy);
    if (found != multi.transfers_.end()) found->second->abort(error.what());
  }
  return 0;
}

int Multi::onTimer(CURLM* /*handle*/, long milliseconds, void* self) {
  auto* multi = static_cast<Multi*>(self);
  if (milliseconds < 0) {
    multi->timer_.cancel();
  } else {
    multi->timer_.start(std::chrono::milliseconds(milliseconds),
                        [multi] { multi->act(CURL_SOCKET_TIMEOUT, 0); });
  }
  return 0;
}

void Multi::watch(curl_socket_t socket, int wanted) {
  auto found = watches_.find(socket);
  if (wanted == CURL_POLL_REMOVE) {
    if (found == watches_.end()) return;
    found->second->removed.request_stop();
    watches_.erase(found);
    return;
  }
  if (found == watches_.end())
    found = watches_.emplace(socket, std::make_shared<Watch>(socket)).first;
  const std::shared_ptr<Watch>& entry = found->second;
  entry->wanted = wanted;
  for (const int direction : {CURL_POLL_IN, CURL_POLL_OUT}) {
    if ((wanted & ~entry->pumping & direction) != 0) async::detach(pump(entry, socket, direction));
  }
}

Task<> Multi::pump(std::shared_ptr<Watch> watch, curl_socket_t socket, int direction) {
  const std::stop_token removed = watch->removed.get_token();
  const bool reading = direction == CURL_POLL_IN;
  watch->pumping |= direction;
  while (!removed.stop_requested() && (watch->wanted & direction) != 0) {
    Task<> ready = reading ? watch->stream.readable(removed) : watch->stream.writable(removed);
    co_await ready;
    // Once the watch is removed, `this` may be gone.
    if (!removed.stop_requested()) act(socket, reading ? CURL_CSELECT_IN : CURL_CSELECT_OUT);
  }
  watch->pumping &= ~direction;
}

void Multi::act(curl_socket_t socket, int events) {
  int count = 0;
  curl_.multiAct(handle_, socket, events, &count);
  while (const CURLMsg* message = curl_.multiMessage(handle_, &count)) {
    const auto found = transfers_.find(message->easy_handle);
    if (message->msg != CURLMSG_DONE || found == transfers_.end()) continue;
    found->second->finish(message->data.result);
    remove(found->first);
  }
}

}  // namespace lockstep::http
