#include "server/extensions/spec.hpp"

#include <fmt/format.h>

#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

std::map<std::string, std::string> decodeTexts(const Json& object) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : object.members()) texts[name] = value.text();
  return texts;
}

std::chrono::milliseconds decodeSeconds(const Json& seconds, double fallback) {
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(seconds.number(fallback)));
}

ProgramSpec decodeProgram(Kind kind, const std::string& name, const Json& entry) {
  const JsonReader input(entry);
  const bool server = kind == Kind::mcpServer;
  ProgramSpec spec{.kind = kind, .name = name};
  if (entry.contains("command")) {
    spec.argv = input["args"].optionalTexts();
    spec.argv.insert(spec.argv.begin(), entry["command"].text());
  }
  spec.env = decodeTexts(entry["env"]);
  spec.cwd = entry["cwd"].text();
  spec.url = entry["url"].text();
  spec.headers = decodeTexts(entry["headers"]);
  spec.oauth = entry["oauth"];

  // Only what the schema names: an unknown key is said to have no effect.
  Json granted = Json::object();
  for (const std::string_view key : {"read", "write", "network", "hostPorts"}) {
    granted.set(key, entry["permissions"][key]);
  }
  spec.permissions = events::Permissions::decode(JsonReader(granted));
  const Json& workspace = entry["permissions"]["workspace"];
  spec.writesWorkspace = !spec.argv.empty() && (workspace.isNull() ? server : workspace == "write");
  spec.timeout = decodeSeconds(entry["timeout"], server ? 120 : 10);
  spec.startTimeout = decodeSeconds(entry["startTimeout"], 30);

  if (server) return spec;
  if (entry.contains("hooks")) spec.hooks = input["hooks"].optionalTexts();
  spec.overrides = input["overrides"].optionalTexts();
  spec.options = entry.contains("options") ? entry["options"] : Json::object();
  return spec;
}

}  // namespace

std::string ProgramSpec::label() const {
  return fmt::format("The {} \"{}\"", kind == Kind::mcpServer ? "MCP server" : "extension",
                     plainLine(name, 80));
}

std::string ProgramSpec::toolPrefix() const {
  std::string part;
  // With no double underscore in it, one program's tools cannot pass for another's.
  for (const char letter : identifierFrom(name).substr(0, 32)) {
    if (letter != '_' || !part.ends_with('_')) part += letter;
  }
  if (part.ends_with('_')) part.back() = '-';
  return fmt::format("{}__{}__", kind == Kind::mcpServer ? "mcp" : "ext", part);
}

std::vector<ProgramSpec> decodePrograms(Kind kind, const Json& section) {
  std::vector<ProgramSpec> specs;
  for (const auto& [name, entry] : section.members()) {
    if (entry["enabled"].boolean(true)) specs.push_back(decodeProgram(kind, name, entry));
  }
  return specs;
}

}  // namespace lockstep::extensions
