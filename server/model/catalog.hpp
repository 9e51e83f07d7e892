#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/model/provider.hpp"

namespace lockstep::model {

/// The facts about models that are known without asking anyone: those that `lockstep models
/// --refresh` stored, and then the built-in table, catalog.json. Both are read on first use.
class Catalog {
 public:
  explicit Catalog(const config::Paths& paths) : file_(paths.state / "models.json") {}

  Facts factsOf(const Target& target) const;
  /// Every "provider/model" that it has.
  std::vector<std::string> names() const;

  /// Replaces the stored facts, by "provider/model".
  void store(std::map<std::string, Facts> models);

 private:
  const std::map<std::string, Facts>& stored() const;

  Path file_;
  mutable std::optional<std::map<std::string, Facts>> stored_;
};

}  // namespace lockstep::model
