#include "server/extensions/mcp/stateless.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/base64.hpp"
#include "base/text.hpp"

namespace lockstep::extensions {
namespace {

constexpr std::string_view versionMember = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view headerMark = "x-mcp-header";

bool isHeaderName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~").find(letter) != std::string_view::npos;
  });
}

size_t countHeaderMarks(const Json& value) {
  size_t count = value[headerMark].isString() ? 1 : 0;
  for (const Json& item : value.items()) count += countHeaderMarks(item);
  for (const Json::Member& member : value.members()) count += countHeaderMarks(member.value);
  return count;
}

/// Finds only the valid marks, and of two with one name only the first.
void findMirrored(const Json& schema, std::vector<std::string>& path, MirroredArguments& found) {
  for (const auto& [key, property] : schema["properties"].members()) {
    path.push_back(key);
    const Json& type = property["type"];
    const std::string& name = property[headerMark].text();
    if (isHeaderName(name) && (type == "string" || type == "integer" || type == "boolean"))
      found.emplace(asciiLower(name), path);
    findMirrored(property, path, found);
    path.pop_back();
  }
}

std::string headerValueOf(const Json& value) {
  if (!value.isString()) return value.isInteger() ? std::to_string(value.integer()) : value.dump();
  const std::string& text = value.text();
  const bool plain =
      !text.empty() && trim(text) == text && !text.starts_with("=?base64?") &&
      std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; });
  return plain ? text : fmt::format("=?base64?{}?=", toBase64(text));
}

}  // namespace

Json clientInfo() { return {{"name", "lockstep"}, {"version", LOCKSTEP_VERSION}}; }

Json withStatelessMetadata(Json params) {
  const Json capabilities{{"roots", Json::object()},
                          {"elicitation", {{"form", Json::object()}, {"url", Json::object()}}}};
  params.edit("_meta")
      .set(versionMember, statelessVersion)
      .set("io.modelcontextprotocol/clientInfo", clientInfo())
      .set("io.modelcontextprotocol/clientCapabilities", capabilities);
  return params;
}

bool isStateless(const Json& message) { return message["params"]["_meta"].contains(versionMember); }

std::map<std::string, MirroredArguments> takeMirroredArguments(Json::Array& tools,
                                                               std::vector<std::string>& invalid) {
  std::map<std::string, MirroredArguments> byTool;
  std::erase_if(tools, [&](const Json& tool) {
    MirroredArguments found;
    std::vector<std::string> path;
    findMirrored(tool["inputSchema"], path, found);
    if (found.size() != countHeaderMarks(tool["inputSchema"])) {
      invalid.push_back(tool["name"].text());
      return true;
    }
    if (!found.empty()) byTool.emplace(tool["name"].text(), std::move(found));
    return false;
  });
  return byTool;
}

void addStatelessHeaders(std::vector<http::Header>& headers, const Json& message,
                         const MirroredArguments& mirrored) {
  const Json& params = message["params"];
  headers.push_back({"MCP-Protocol-Version", std::string(statelessVersion)});
  headers.push_back({"Mcp-Method", message["method"].text()});
  if (const Json& name = params[params.contains("uri") ? "uri" : "name"]; name.isString())
    headers.push_back({"Mcp-Name", headerValueOf(name)});
  for (const auto& [name, path] : mirrored) {
    const Json* value = &params["arguments"];
    for (const std::string& key : path) value = &(*value)[key];
    if (!value->isNull()) headers.push_back({"Mcp-Param-" + name, headerValueOf(*value)});
  }
}

}  // namespace lockstep::extensions
