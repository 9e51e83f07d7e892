#include "server/config/mcp_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/config/schema.hpp"

namespace lockstep::config {

Path projectMcpFile(const Path& root) { return root / ".mcp.json"; }

std::optional<std::string> readMcpFile(const Path& file, std::vector<std::string>& warnings) {
  constexpr uintmax_t mostBytes = uintmax_t{1} << 20;
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return std::nullopt;
  try {
    if (std::filesystem::file_size(file, error) <= mostBytes) return readFileIfPresent(file);
    warnings.push_back(fmt::format("{} is not used: it is over 1 MiB.", file.string()));
  } catch (const Failure& failure) {
    warnings.push_back(fmt::format("{}.", failure.what()));
  }
  return std::nullopt;
}

Json parseMcpFile(std::string_view text, const Path& file, std::vector<std::string>& warnings) {
  if (text.starts_with(utf8Bom)) text.remove_prefix(utf8Bom.size());
  Json whole;
  try {
    whole = Json::parse(text, Json::Dialect::relaxed);
  } catch (const Failure& failure) {
    warnings.push_back(fmt::format("{} is not valid JSON: {}.", file.string(), failure.what()));
    return nullptr;
  }
  // VS Code's name for the section is `servers`.
  const Json& servers = whole[whole.contains("mcpServers") ? "mcpServers" : "servers"];
  if (!servers.isObject())
    warnings.push_back(fmt::format("{} has no `mcpServers` object.", file.string()));

  Json layer = Json::object();
  for (const auto& [name, entry] : servers.members()) {
    Json alone;
    alone.edit("mcpServers").set(name, entry);
    std::vector<protocol::SchemaIssue> issues = checkSettings(alone);
    for (protocol::SchemaIssue& issue : checkPrograms(alone)) issues.push_back(std::move(issue));
    const bool usable = std::ranges::all_of(issues, &protocol::SchemaIssue::unknownMember);
    for (const protocol::SchemaIssue& issue : issues) {
      warnings.push_back(fmt::format("{}: {}{}", file.string(), issue.message,
                                     issue.unknownMember ? "" : " That server is left out."));
    }
    if (usable && (entry.contains("command") != entry.contains("url")))
      layer.edit("mcpServers").set(name, entry);
  }
  return layer;
}

}  // namespace lockstep::config
