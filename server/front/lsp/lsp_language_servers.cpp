#include "server/front/lsp/lsp_language_servers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"

namespace lockstep::lsp {
namespace {

constexpr size_t mostSymbols = 10'000;
constexpr size_t languageServerWordsBytes = 500;

std::string methodOfQuestion(editor::LanguageServers::Question question) {
  constexpr std::array methods = {"editor/symbols", "editor/definition", "editor/references",
                                  "editor/rename"};
  return methods.at(static_cast<size_t>(question));
}

Json positionParams(const std::string& uri, workspace::Position position) {
  return {{"uri", uri}, {"position", {{"line", position.line}, {"character", position.character}}}};
}

/// Nothing for what is no file, such as a class in an archive.
std::optional<editor::Location> decodeLocation(const JsonReader& item) {
  std::optional<Path> path = protocol::pathOfUri(item["uri"].text());
  if (!path) return std::nullopt;
  return editor::Location{std::move(*path), protocol::decodeRange<workspace::Range>(item["range"])};
}

}  // namespace

LspLanguageServers::LspLanguageServers(protocol::Peer& peer, const Json& capability)
    : client_(peer) {
  if (capability["version"].integer() < 1) return;
  for (const Json& method : capability["requests"].items()) listed_.push_back(method.text());
  attached_ = !capability.contains("languageServers") || capability["languageServers"].boolean();
  peer.onNotification("editor/languageServers", [this](const JsonReader& params) {
    attached_ = params["available"].boolean();
  });
}

bool LspLanguageServers::relays(Question question) const {
  return std::ranges::find(listed_, methodOfQuestion(question)) != listed_.end();
}

Task<Json> LspLanguageServers::ask(Question question, Json params, std::stop_token stop) {
  const std::string method = methodOfQuestion(question);
  if (!relays(question))
    throw Failure(Fault::unsupported, fmt::format("The editor does not answer {}.", method));
  try {
    co_return co_await client_.request(method, std::move(params), stop);
  } catch (const protocol::RpcError& error) {
    throw Failure(Fault::unsupported,
                  "The editor says: " + firstLine(error.what(), languageServerWordsBytes));
  }
}

Task<std::vector<editor::Symbol>> LspLanguageServers::symbols(std::string query,
                                                              std::optional<std::string> uri,
                                                              std::stop_token stop) {
  Json params{{"query", std::move(query)}};
  params.setIfPresent("uri", uri);
  const Json reply = co_await ask(Question::symbols, std::move(params), stop);
  std::vector<editor::Symbol> found;
  for (const JsonReader& item : JsonReader(reply, "editor/symbols")["symbols"].optionalItems()) {
    if (found.size() == mostSymbols) break;
    if (std::optional<editor::Location> location = decodeLocation(item)) {
      found.push_back({item["name"].text(), item.json()["kind"].text(),
                       item.json()["container"].text(), std::move(*location)});
    }
  }
  co_return found;
}

Task<std::vector<editor::Location>> LspLanguageServers::locations(Question question,
                                                                  std::string uri,
                                                                  workspace::Position position,
                                                                  std::stop_token stop) {
  const Json reply = co_await ask(question, positionParams(uri, position), stop);
  std::vector<editor::Location> found;
  for (const JsonReader& item :
       JsonReader(reply, methodOfQuestion(question))["locations"].optionalItems()) {
    if (auto location = decodeLocation(item)) found.push_back(std::move(*location));
  }
  co_return found;
}

Task<std::vector<editor::FileEdits>> LspLanguageServers::proposeRename(std::string uri,
                                                                       workspace::Position position,
                                                                       std::string newName,
                                                                       std::stop_token stop) {
  Json params = positionParams(uri, position);
  params.set("newName", std::move(newName));
  const Json reply = co_await ask(Question::rename, std::move(params), stop);
  std::vector<editor::FileEdits> files;
  for (const JsonReader& change : JsonReader(reply, "editor/rename")["changes"].optionalItems()) {
    std::optional<Path> path = protocol::pathOfUri(change["uri"].text());
    if (!path) change["uri"].reject("must be a file: URI");
    editor::FileEdits& file = files.emplace_back();
    file.path = std::move(*path);
    file.version = change["version"].optionalInteger();
    for (const JsonReader& edit : change["edits"].items()) {
      file.edits.push_back(
          {protocol::decodeRange<workspace::Range>(edit["range"]), edit["newText"].text()});
    }
  }
  co_return files;
}

}  // namespace lockstep::lsp
