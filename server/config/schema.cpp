#include "server/config/schema.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::embedded {
std::string_view settingsSchema();
}

namespace lockstep::config {

std::vector<protocol::SchemaIssue> checkSettings(const Json& layer) {
  static const Json schema = Json::parse(embedded::settingsSchema());
  return protocol::checkSchema(schema, layer);
}

std::vector<protocol::SchemaIssue> checkPrograms(const Json& values) {
  std::vector<protocol::SchemaIssue> issues;
  for (const std::string_view section : {"mcpServers", "extensions"}) {
    const bool mayBeRemote = section == "mcpServers";
    for (const auto& [name, entry] : values[section].members()) {
      const bool remote = mayBeRemote && entry.contains("url");
      if (entry["enabled"] == false || entry.contains("command") != remote) continue;
      const std::string place = fmt::format("{}.{}", section, name);
      issues.push_back(
          {place, fmt::format("`{}` must have {}.", place,
                              mayBeRemote ? "either `command` or `url`" : "`command`")});
    }
  }
  for (const auto& [name, entry] : values["targets"].members()) {
    const bool isCluster = entry.contains("kubernetes");
    if (isCluster ? entry["kubernetes"].contains("image") && !entry.contains("via")
                  : entry.contains("via")) {
      continue;
    }
    const std::string place = "targets." + name;
    issues.push_back(
        {place, fmt::format("`{}` must have either `via`, or `kubernetes` with `image`.", place)});
  }
  return issues;
}

void requireValidPrograms(const Json& values) {
  std::vector<protocol::SchemaIssue> issues = checkSettings(values);
  if (issues.empty()) issues = checkPrograms(values);
  if (!issues.empty()) throw Failure(Fault::invalidArguments, issues.front().message);
}

}  // namespace lockstep::config
