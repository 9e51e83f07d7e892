#include "server/targets/target.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/json_reader.hpp"

namespace lockstep::targets {
namespace {

Cluster decodeCluster(const JsonReader& input) {
  Cluster cluster{.context = input["context"].optionalText(),
                  .space = input["namespace"].optionalText(),
                  .image = input["image"].text(),
                  .podOverrides = input["podOverrides"].json()};
  cluster.cpus = input["cpus"].json().number(cluster.cpus);
  cluster.memoryMb = input["memoryMb"].json().integer(cluster.memoryMb);
  cluster.diskMb = input["diskMb"].json().integer(cluster.diskMb);
  return cluster;
}

void assignWholeSeconds(std::chrono::seconds& target, const JsonReader& seconds) {
  if (seconds.present()) target = std::chrono::seconds(std::llround(std::ceil(seconds.number())));
}

}  // namespace

Target Target::named(const config::Settings& settings, const std::string& name) {
  const Json& all = settings.values["targets"];
  if (!all.contains(name)) {
    std::vector<std::string> names;
    names.reserve(all.members().size());
    for (const Json::Member& member : all.members()) names.push_back(member.key);
    throw Failure(
        Fault::notFound,
        fmt::format("There is no target \"{}\". The setting `targets` has {}. `lockstep doctor` "
                    "says if an untrusted project or the team policy has left one out.",
                    firstLine(name, 80), names.empty() ? "none" : join(names, ", ")));
  }
  const JsonReader input(all[name], "targets." + name);
  Target target{.name = name,
                .via = input["via"].optionalText().value_or(""),
                .setupCommands = input["setupCommands"].optionalTexts()};
  if (input["kubernetes"].present()) target.cluster = decodeCluster(input["kubernetes"]);
  assignWholeSeconds(target.deadline, input["deadline"]);
  assignWholeSeconds(target.idleTimeout, input["idleTimeout"]);
  return target;
}

}  // namespace lockstep::targets
