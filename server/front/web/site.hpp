#pragma once

#include <map>
#include <stop_token>
#include <string>

#include "server/api/host.hpp"
#include "server/front/web/connection_file.hpp"
#include "server/front/web/gate.hpp"
#include "server/front/web/holds.hpp"
#include "server/front/web/http_server.hpp"
#include "server/front/web/outbox.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::web {

/// The page and its API: `POST /api/METHOD` takes the params of one of the protocol's requests.
class Site {
 public:
  /// It is listening once this returns.
  Site(const config::Paths& paths, const config::Settings& settings, const Path& root);

  Connection connection() const { return {server_.port(), bearerToken_}; }
  /// Ends its turns and commands. Await it before destroying this.
  Task<> shutdown();

 private:
  Task<Response> route(Request request);
  Task<Response> call(std::string method, std::string body);
  Task<Json> describeWorkspace(const JsonReader& params, std::stop_token stop);
  Task<Json> hold(const JsonReader& params);
  Task<Json> diffVersions(const JsonReader& params);

  std::string bearerToken_ = newSecret();
  secrets::Redactor tokenRedactor_;
  Outbox outbox_;
  api::Host host_;
  std::map<std::string, api::Method> methods_;
  Holds holds_{host_};
  std::stop_source closing_;
  HttpServer server_;
  Gate gate_;
};

}  // namespace lockstep::web
