#include "server/config/lent.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "protocol/json_reader.hpp"
#include "server/config/team.hpp"

namespace lockstep::config {
namespace {

/// Each pattern of either list that the other covers.
Json commonHosts(const Json& one, const Json& other) {
  Json common = Json::array();
  for (const auto& [list, limit] : {std::pair(&one, &other), std::pair(&other, &one)}) {
    const TeamPolicy team{.hosts = JsonReader(*limit).optionalTexts()};
    for (const Json& host : list->items()) {
      if (allowsHost(team, host.text()) && std::ranges::count(common.items(), host) == 0)
        common.push(host);
    }
  }
  return common;
}

}  // namespace

std::optional<Path> Lent::folder() { return environmentVariable(variable); }

std::optional<Lent> Lent::read() {
  const std::optional<Path> place = folder();
  if (!place) return std::nullopt;
  try {
    const Json lent = Json::parse(readFileIfPresent(*place / fileName).value_or(""));
    return Lent{lent["settings"], lent["policy"], lent["broken"].boolean(true),
                JsonReader(lent)["instructions"].optionalText()};
  } catch (const Failure&) {
    return Lent{.broken = true};
  }
}

Json stricterPolicy(Json one, const Json& other) {
  for (const auto& [name, limit] : other.members()) {
    Json& value = one.edit(name);
    if (value.isNull()) {
      value = limit;
    } else if (name == "rules") {
      for (const Json& rule : limit.items()) value.push(rule);
    } else if (name == "allowedHosts") {
      value = commonHosts(value, limit);
    } else if (value.isArray()) {
      const Json::Array& allowed = limit.items();
      std::erase_if(value.editItems(),
                    [&](const Json& item) { return std::ranges::count(allowed, item) == 0; });
    } else if (value.isObject()) {
      value = stricterPolicy(value, limit);
    } else if (value.isBool()) {
      value = value.boolean() && limit.boolean();
    } else if (value.isNumber()) {
      value = value.number() <= limit.number() ? value : limit;
    }
  }
  if (one["allowedBackends"] == Json::array()) {
    throw Failure(Fault::denied,
                  "It allows no sandbox that the policy on your own machine also allows");
  }
  return one;
}

}  // namespace lockstep::config
