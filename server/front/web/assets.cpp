#include "server/front/web/assets.hpp"

#include <utility>
#include <web_files.inc>

namespace lockstep::web {
namespace {

std::string contentTypeOf(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  return path.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

Response serveAsset(std::string_view path) {
  if (path == "/") path = "/page/index.html";
  for (const auto& [name, bytes] : embedded::webFiles) {
    if (name == path) return {.contentType = contentTypeOf(name), .body = std::string(bytes())};
  }
  return Response::refusal(Status::notFound, "There is no such page.");
}

}  // namespace lockstep::web
