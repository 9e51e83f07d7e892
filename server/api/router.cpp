#include "server/api/router.hpp"

#include "base/scope_exit.hpp"
#include "server/api/methods.hpp"
#include "server/api/windows.hpp"

namespace lockstep::api {

void Router::route(std::map<std::string, Method>& methods) {
  own_ = methods;
  own_["session/delete"] = std::bind_front(&Router::remove, this, methods.at("session/delete"));
  own_.emplace(Attachment::promptAgain, std::bind_front(&Router::promptAgain, this));
  for (auto& [name, method] : methods) {
    // A fork needs no lock, and belongs to the window that asks for it.
    if (name == "session/fork") continue;
    method = std::bind_front(&Router::dispatch, this, name);
  }
  methods["session/attach"] = std::bind_front(&Router::attach, this);
  methods["session/close"] = std::bind_front(&Router::detach, this);
  methods["session/list"] =
      std::bind_front(&SessionStates::list, &states_, own_.at("session/list"));
  methods["blob/read"] = std::bind_front(&Router::readBlob, this);
}

Task<Json> Router::dispatch(const std::string& method, const JsonReader& params,
                            std::stop_token stop) {
  const std::string& sessionId = params.json()["sessionId"].text();
  if (method == "session/prompt") co_await configured(sessionId);
  const bool opens = method == "session/load" && !params["readOnly"].booleanOr(false);
  if (opens && windows_.isHeldForParent(sessionId)) co_return co_await attach(params, stop);
  if (const std::shared_ptr<Attachment> attached = windows_.attachment(sessionId)) {
    std::optional<Json> result = co_await attached->call(method, params.json(), stop);
    if (result) {
      if (const auto fork = forkMadeBy(method, *result)) co_await windows_.open(*fork);
      co_return std::move(*result);
    }
  }
  if (opens) {
    if (sessions_.needsOwnProcess(params["sessionId"].text()))
      co_return co_await attach(params, stop);
    windows_.takeBack(sessionId);
  }
  co_return co_await own_.at(method)(params, stop);
}

Task<Json> Router::call(std::string method, Json params, std::stop_token stop) {
  const JsonReader reader(params, "params");
  co_return co_await dispatch(method, reader, stop);
}

Task<Json> Router::attach(const JsonReader& params, std::stop_token stop) {
  const std::string& sessionId = params["sessionId"].text();
  Json page{{"sessionId", sessionId},
            {"afterSeq", params["afterSeq"].optionalInteger(0)},
            {"limit", params["limit"].optionalInteger(0)},
            {"readOnly", true}};
  windows_.show(sessionId);
  co_await windows_.join(sessionId, stop);
  page = co_await call("session/load", std::move(page), stop);
  // Last, so that the reply so far comes after this answer.
  const Json::Array& events = page["events"].items();
  windows_.startFollowers(sessionId, events.empty() ? 0 : events.back()["event"]["seq"].integer());
  co_return page;
}

Task<Json> Router::detach(const JsonReader& params, std::stop_token /*stop*/) {
  co_await windows_.close(params["sessionId"].text());
  co_return nullptr;
}

Task<Json> Router::remove(const Method& own, const JsonReader& params, std::stop_token stop) {
  windows_.noteDeletion(params["sessionId"].text());
  return own(params, std::move(stop));
}

Task<Json> Router::promptAgain(const JsonReader& params, std::stop_token /*stop*/) {
  Prompt prompt = decodePrompt(params);
  const auto session = co_await sessions_.get(params["sessionId"].text());
  const std::optional<std::string> turnId =
      co_await session->promptAgain(std::move(prompt), params["turnId"].text());
  co_return Json::object().setIfPresent("turnId", turnId);
}

Task<Json> Router::readBlob(const JsonReader& params, std::stop_token stop) {
  std::exception_ptr missing;
  try {
    co_return co_await own_.at("blob/read")(params, stop);
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::notFound) throw;
    missing = std::current_exception();
  }
  // A holder may not have stored it yet.
  const auto attachments = windows_.attachments();
  for (const auto& [sessionId, attached] : attachments) {
    try {
      std::optional<Json> blob = co_await attached->call("blob/read", params.json(), stop);
      if (blob) co_return std::move(*blob);
    } catch (const Failure&) {
      async::throwIfCancelled(stop);
    }
  }
  std::rethrow_exception(missing);
}

void Router::configure(const std::string& sessionId, Json params) {
  tasks_.spawn(configureNow(sessionId, std::move(params)));
}

Task<> Router::configured(std::string sessionId) {
  // Only the session's own holder is waited for: another's may be suspended.
  while (configuring_.contains(sessionId)) co_await configured_.wait();
  if (const auto refused = refusedOptions_.extract(sessionId)) throw Failure(refused.mapped());
}

Task<> Router::configureNow(std::string sessionId, Json params) {
  const auto pending = configuring_.insert(sessionId);
  const ScopeExit done([&] {
    configuring_.erase(pending);
    configured_.notify();
  });
  try {
    co_await call("session/configure", std::move(params), std::stop_token());
  } catch (const Failure& failure) {
    refusedOptions_.insert_or_assign(sessionId, failure);
  }
}

void Router::answer(std::string method, Json params) {
  tasks_.spawn(answerNow(std::move(method), std::move(params)));
}

Task<> Router::answerNow(std::string method, Json params) {
  try {
    co_await call(std::move(method), std::move(params), std::stop_token());
  } catch (const Failure&) {
    co_return;  // The session's events say what became of the question.
  }
}

}  // namespace lockstep::api
