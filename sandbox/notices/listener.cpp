#include "sandbox/notices/listener.hpp"

#include <system_error>

#include "base/failure.hpp"

namespace lockstep::sandbox {

NoticeListener::NoticeListener(Fd source, std::shared_ptr<NoticeObserver> observer) {
  Pipe going = Pipe::open();
  Pipe alive = Pipe::open();
  keepGoing_ = std::move(going.write);
  ended_.emplace(std::move(alive.read));
  try {
    thread_ = std::thread([source = std::move(source), observer = std::move(observer),
                           stopping = std::move(going.read),
                           alive = std::move(alive.write)] { serve(source, stopping, *observer); });
  } catch (const std::system_error& error) {
    throwSystemError("Cannot start a thread for the command", error.code().value());
  }
}

NoticeListener::~NoticeListener() {
  keepGoing_.reset();
  thread_.join();
}

Task<> NoticeListener::close(std::stop_token stop) {
  keepGoing_.reset();
  char nothing = 0;
  if (ended_) co_await ended_->readSome({&nothing, 1}, std::move(stop));
}

}  // namespace lockstep::sandbox
