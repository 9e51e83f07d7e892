#include "server/events/permissions.hpp"

#include <fmt/format.h>

#include "base/shell_word.hpp"
#include "base/text.hpp"
#include "server/events/codec.hpp"

namespace lockstep::events {
namespace {

std::vector<int> decodePorts(const JsonReader& input) {
  std::vector<int> ports;
  for (const JsonReader& port : input.optionalItems()) {
    ports.push_back(static_cast<int>(port.integer(1, 65535)));
  }
  return ports;
}

}  // namespace

Permissions Permissions::decode(const JsonReader& input) {
  const JsonReader network = input["network"];
  return {.read = input["read"].optionalTexts(),
          .write = input["write"].optionalTexts(),
          .git = input["git"].booleanOr(false),
          .save = input["save"].optionalTexts(),
          .hostNetwork = network.json().boolean(),
          .hosts = network.json().isBool() ? std::vector<std::string>() : network.optionalTexts(),
          .publish = decodePorts(input["publish"]),
          .hostPorts = decodePorts(input["hostPorts"])};
}

Permissions Permissions::fromJson(const Json& json) {
  Permissions permissions{.git = json["git"].boolean(), .hostNetwork = json["network"].boolean()};
  decodeInto(permissions.read, json["read"]);
  decodeInto(permissions.write, json["write"]);
  decodeInto(permissions.save, json["save"]);
  decodeInto(permissions.hosts, json["network"]);
  decodeInto(permissions.publish, json["publish"]);
  decodeInto(permissions.hostPorts, json["hostPorts"]);
  return permissions;
}

Json Permissions::toJson() const {
  Json json = Json::object();
  if (!read.empty()) json.set("read", read);
  if (!write.empty()) json.set("write", write);
  if (git) json.set("git", true);
  if (!save.empty()) json.set("save", save);
  if (!hosts.empty()) json.set("network", hosts);
  if (hostNetwork) json.set("network", true);
  for (const int port : publish) json.edit("publish").push(port);
  for (const int port : hostPorts) json.edit("hostPorts").push(port);
  return json;
}

std::vector<std::string> Permissions::phrases() const {
  std::vector<std::string> all;
  all.reserve(read.size() + write.size() + save.size() + hosts.size());
  for (const std::string& path : read) all.push_back("read " + path);
  for (const std::string& path : write) all.push_back("write " + path);
  if (git) all.emplace_back("write the git directory");
  for (const std::string& path : save) all.push_back("save " + path);
  if (hostNetwork) all.emplace_back("use the host's network");
  for (const std::string& host : hosts) all.push_back("connect to " + host);
  for (const int port : publish) all.push_back(fmt::format("publish port {}", port));
  for (const int port : hostPorts) all.push_back(fmt::format("reach the host's port {}", port));
  return all;
}

std::string Permissions::asOptions() const {
  std::vector<std::string> options;
  const auto add = [&](const std::string& word) {
    options.push_back("--allow " + asShellWord(word));
  };
  if (git) add("git");
  for (const std::string& path : read) add("read=" + path);
  for (const std::string& path : write) add("write=" + path);
  if (hostNetwork) add("network");
  for (const std::string& host : hosts) add("network=" + host);
  for (const int port : publish) add(fmt::format("publish={}", port));
  for (const int port : hostPorts) add(fmt::format("hostPorts={}", port));
  return join(options, " ");
}

}  // namespace lockstep::events
