#include "server/front/web/site.hpp"

#include "base/digest.hpp"
#include "server/events/error.hpp"
#include "server/front/web/assets.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::web {
namespace {

Task<Json> answerWith(Json result) { co_return result; }

}  // namespace

Site::Site(const config::Paths& paths, const config::Settings& settings, const Path& root)
    : host_(paths, settings, {root}),
      methods_(host_.methods()),
      server_([this](Request request) { return route(std::move(request)); },
              [this](const Request& request) { return gate_.isLoggedIn(request); }),
      gate_(server_.port(), bearerToken_) {
  host_.subscribeToAll(outbox_);
  tokenRedactor_.add(bearerToken_);
  methods_["web/workspace"] = [this](const JsonReader& params, std::stop_token stop) {
    return describeWorkspace(params, std::move(stop));
  };
  methods_["web/hold"] = [this](const JsonReader& params, const std::stop_token&) {
    return hold(params);
  };
  methods_["web/diff"] = [this](const JsonReader& params, const std::stop_token&) {
    return diffVersions(params);
  };
  methods_["web/recent"] = [this](const JsonReader& params, const std::stop_token&) {
    return answerWith(outbox_.recent(params["sessionId"].text()));
  };
  methods_["web/poll"] = [this](const JsonReader& params, std::stop_token stop) {
    return outbox_.poll(params["cursor"].optionalInteger(0), std::move(stop));
  };
  methods_["web/verify"] = [this](const JsonReader& params, const std::stop_token&) {
    return host_.verify(params["sessionId"].text());
  };
}

Task<> Site::shutdown() {
  closing_.request_stop();
  co_await holds_.stop();
  co_await host_.closeAll();
  co_await server_.stop();
  co_await host_.shutdown();
}

Task<Response> Site::route(Request request) {
  constexpr std::string_view apiPrefix = "/api/";
  if (std::optional<Response> refusal = gate_.screen(request)) co_return std::move(*refusal);
  if (closing_.stop_requested()) co_return Response::shuttingDown();
  if (request.method == "GET") co_return serveAsset(request.path);
  if (request.method != "POST") {
    co_return Response::refusal(Status::methodNotAllowed, "Only GET and POST are served.");
  }
  const Gate::Time now = std::chrono::steady_clock::now();
  if (request.path == "/launch") co_return gate_.issueBootstrap(request, now);
  if (request.path == "/login") co_return gate_.logIn(request, now);
  if (!request.path.starts_with(apiPrefix) || !gate_.isLoggedIn(request)) {
    co_return Response::refusal(Status::unauthorized, "This browser is not logged in.");
  }
  co_return co_await call(request.path.substr(apiPrefix.size()), std::move(request.body));
}

Task<Response> Site::call(std::string method, std::string body) {
  const auto found = methods_.find(method);
  if (found == methods_.end())
    co_return Response::refusal(Status::notFound, "There is no such method.");
  Json reply;
  try {
    const Json params = Json::parse(body);
    const JsonReader reader(params);
    Json result = co_await found->second(reader, closing_.get_token());
    reply.set("result", std::move(result));
  } catch (const Failure& failure) {
    reply.set("error", events::encode(events::Error::of(failure)));
  }
  if (closing_.stop_requested()) co_return Response::shuttingDown();
  // The log is redacted as it is written, but the versions of a file that review keeps are not.
  host_.redact(reply);
  tokenRedactor_.redact(reply);
  co_return Response::json(reply);
}

Task<Json> Site::hold(const JsonReader& params) {
  holds_.set(params["tab"].text(), params["order"].optionalInteger(0).value_or(0),
             params["sessionIds"].optionalTexts());
  co_return nullptr;
}

Task<Json> Site::diffVersions(const JsonReader& params) {
  const std::string& path = params["path"].text();
  std::optional<std::string> before = params["before"].optionalText();
  std::optional<std::string> after = params["after"].optionalText();
  for (std::optional<std::string>* side : {&before, &after}) {
    if (!*side) continue;
    if (!isDigest(**side)) throw Failure(Fault::invalidArguments, "A digest has 64 hex digits.");
    std::string bytes = co_await host_.readBlob(**side);
    *side = std::move(bytes);
  }
  const std::string diff =
      co_await async::offload([&] { return workspace::diffFile(path, before, after).text; });
  co_return Json::object().set("diff", diff);
}

Task<Json> Site::describeWorkspace(const JsonReader& params, std::stop_token stop) {
  const api::Method& list = methods_.at("session/list");
  Json listed = co_await list(params, stop);
  Json& sessions = listed.edit("sessions");
  for (Json& one : sessions.editItems()) one.set("openHere", host_.isOpen(one["sessionId"].text()));
  Json workspace{{"root", host_.root().string()},
                 {"model", host_.settings().model},
                 {"mode", config::modeName(host_.settings().mode)},
                 {"sessions", std::move(sessions)}};
  co_return workspace;
}

}  // namespace lockstep::web
