#include "server/config/decode.hpp"

#include <algorithm>

#include "protocol/json_reader.hpp"

namespace lockstep::config {
namespace {

std::map<std::string, std::string> textsByName(const Json& object) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : object.members()) texts[name] = value.text();
  return texts;
}

void assignSeconds(std::chrono::milliseconds& target, const JsonReader& seconds) {
  if (!seconds.present()) return;
  target =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds.number()));
}

void assignMegabytes(int64_t& bytes, const JsonReader& megabytes) {
  if (megabytes.present()) bytes = static_cast<int64_t>(megabytes.number() * 1024 * 1024);
}

ProviderSettings decodeProvider(const JsonReader& input, const Paths& paths) {
  ProviderSettings provider{.api = input["api"].optionalText(),
                            .baseUrl = input["baseUrl"].optionalText(),
                            .apiKeyEnv = input["apiKeyEnv"].optionalText(),
                            .apiKeyCommand = input["apiKeyCommand"].optionalText(),
                            .contextWindow = input["contextWindow"].optionalInteger(),
                            .maxOutputTokens = input["maxOutputTokens"].optionalInteger(),
                            .headers = textsByName(input["headers"].json()),
                            .extraBody = input["extraBody"].json(),
                            .httpProxy = input["httpProxy"].optionalText(),
                            .auth = input["auth"].optionalText(),
                            .region = input["region"].optionalText(),
                            .project = input["project"].optionalText()};
  if (input["caFile"].present()) {
    provider.caFile = resolveSettingPath(input["caFile"].text(), paths, paths.config);
  }
  provider.maxRetries = static_cast<int>(input["maxRetries"].json().integer(provider.maxRetries));
  assignSeconds(provider.stallTimeout, input["stallTimeout"]);
  return provider;
}

DockerSettings decodeDocker(const JsonReader& input) {
  DockerSettings docker;
  docker.command = input["command"].optionalText().value_or(docker.command);
  docker.image = input["image"].optionalText().value_or(docker.image);
  docker.setupCommands = input["setupCommands"].optionalTexts();
  docker.workDir = input["workDir"].optionalText().value_or(docker.workDir);
  docker.env = textsByName(input["env"].json());
  docker.memoryMb = input["memoryMb"].json().integer(docker.memoryMb);
  docker.cpus = input["cpus"].json().number(docker.cpus);
  docker.runtime = input["runtime"].optionalText();
  for (const JsonReader& port : input["publishPorts"].optionalItems()) {
    docker.publishPorts.push_back(static_cast<int>(port.integer()));
  }
  return docker;
}

SandboxSettings decodeSandbox(const JsonReader& input, const Paths& paths, const Path& root) {
  SandboxSettings sandbox;
  if (const JsonReader backend = input["backend"]; backend.present()) {
    sandbox.backends =
        backend.json().isArray() ? backend.optionalTexts() : std::vector{backend.text()};
  }
  for (const std::string& path : input["read"].optionalTexts()) {
    sandbox.read.push_back(resolveSettingPath(path, paths, root));
  }
  for (const std::string& path : input["write"].optionalTexts()) {
    sandbox.write.push_back(resolveSettingPath(path, paths, root));
  }
  sandbox.sensitive = input["sensitive"].optionalTexts();
  sandbox.passEnv = input["passEnv"].optionalTexts();
  sandbox.network.all = input["network"].json().boolean();
  if (input["network"].json().isArray()) sandbox.network.hosts = input["network"].optionalTexts();
  sandbox.git = input["git"].booleanOr(false);
  const JsonReader limits = input["limits"];
  sandbox.limits = {limits["memoryMb"].optionalInteger(), limits["processes"].optionalInteger(),
                    limits["tmpMb"].optionalInteger()};
  sandbox.docker = decodeDocker(input["docker"]);
  return sandbox;
}

}  // namespace

Mode modeNamed(std::string_view name) {
  const auto found = std::find(modeNames().begin(), modeNames().end(), name);
  return found == modeNames().end() ? Mode::automatic
                                    : static_cast<Mode>(found - modeNames().begin());
}

Path resolveSettingPath(std::string_view text, const Paths& paths, const Path& root) {
  if (text == "~") return paths.home;
  const Path path =
      (text.starts_with("~/") ? paths.home / text.substr(2) : root / text).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

void decodeValues(Settings& settings, const Paths& paths, const Path& root) {
  const JsonReader input(settings.values);
  settings.model = input["model"].optionalText();
  for (const auto& [name, provider] : input["providers"].optionalMembers()) {
    settings.providers[name] = decodeProvider(provider, paths);
  }
  settings.keyProxy = input["keyProxy"].booleanOr(false);
  settings.mode = modeNamed(input["mode"].json().text());
  settings.maxSteps = input["maxSteps"].json().integer(settings.maxSteps);
  settings.effort = effortNamed(input["effort"].json().text());
  if (input["maxCost"].present()) settings.maxCost = input["maxCost"].number();
  if (const JsonReader onStale = input["edits"]["onStale"]; onStale.present()) {
    settings.onStale = onStale.json() == "merge" ? OnStale::merge : OnStale::reject;
  }
  assignSeconds(settings.editorTimeout, input["edits"]["editorTimeout"]);
  for (const JsonReader& rule : input["rules"].optionalItems()) {
    const auto decision = static_cast<Decision>(rule["decision"].oneOf({"allow", "ask", "deny"}));
    settings.rules.push_back({rule["tool"].text(), rule["match"].optionalText(), decision});
  }
  settings.sandbox = decodeSandbox(input["sandbox"], paths, root);
  assignMegabytes(settings.checkpointStoreBytes, input["checkpoints"]["maxStoreMb"]);
  assignMegabytes(settings.checkpointFileBytes, input["checkpoints"]["maxFileMb"]);
}

}  // namespace lockstep::config
