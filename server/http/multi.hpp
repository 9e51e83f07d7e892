#pragma once

#include <map>
#include <memory>

#include "base/async/loop.hpp"
#include "server/http/curl.hpp"

namespace lockstep::http {

class Transfer;

/// Drives libcurl's multi interface from the event loop. It holds the pool of connections.
class Multi {
 public:
  Multi();
  Multi(const Multi&) = delete;
  Multi& operator=(const Multi&) = delete;
  ~Multi();

  void add(CURL* easy, Transfer& transfer);
  void remove(CURL* easy);

 private:
  struct Watch;

  static int onSocket(CURL* easy, curl_socket_t socket, int what, void* self, void* unused);
  static int onTimer(CURLM* handle, long milliseconds, void* self);

  void watch(curl_socket_t socket, int wanted);
  Task<> pump(std::shared_ptr<Watch> watch, curl_socket_t socket, int direction);
  void act(curl_socket_t socket, int events);

  const Curl& curl_ = loaded<Curl>();
  CURLM* handle_;
  std::map<CURL*, Transfer*> transfers_;
  std::map<curl_socket_t, std::shared_ptr<Watch>> watches_;
  async::Timer timer_;
};

}  // namespace lockstep::http
