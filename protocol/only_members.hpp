#pragma once

#include <initializer_list>
#include <string_view>

#include "protocol/json.hpp"

namespace lockstep {

/// An object with those of the named members that `object` has.
template <typename Names = std::initializer_list<std::string_view>>
Json onlyMembers(const Json& object, const Names& names) {
  Json kept = Json::object();
  for (const std::string_view name : names) {
    if (object.contains(name)) kept.set(name, object[name]);
  }
  return kept;
}

}  // namespace lockstep
