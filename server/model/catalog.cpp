#include "server/model/catalog.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/events/codec.hpp"

namespace lockstep::embedded {
std::string_view modelCatalog();
}

namespace lockstep::model {
namespace {

constexpr int64_t catalogFormat = 1;

/// A name with `*` gives what a family has in common, for the entries above it and for new models.
const Json::Object& builtInModels() {
  static const Json table = Json::parse(embedded::modelCatalog());
  return table.members();
}

/// The maker's own name, without what clouds and gateways add:
/// "us.anthropic.claude-x-20250929-v1:0", "claude-x@20250929" and "anthropic/claude-x" are all
/// "claude-x".
std::string makersName(std::string_view model) {
  std::string name = asciiLower(model.substr(model.rfind('/') + 1));
  for (const std::string_view maker : {"anthropic.", "openai."}) {
    if (const size_t at = name.find(maker); at != std::string::npos)
      name.erase(0, at + maker.size());
  }
  name.resize(std::min(name.find_first_of("@:"), name.size()));
  for (const std::string_view suffix : {"-v1", "-20??????", "-20?\?-?\?-??"}) {
    if (matchesWildcard("?*" + std::string(suffix), name)) name.resize(name.size() - suffix.size());
  }
  if (name.starts_with("claude")) std::ranges::replace(name, '.', '-');
  return name;
}

Facts builtInFacts(const Target& target) {
  const Provider& provider = target.provider;
  const std::string name = makersName(target.model);
  Facts facts;
  for (const auto& [key, entry] : builtInModels()) {
    if (!matchesWildcard(std::string_view(key).substr(key.rfind('/') + 1), name)) continue;
    auto found = events::decode<Facts>(entry);
    // The three clouds charge about the makers' list prices. Anyone else may charge anything.
    const bool sameSeller = key.starts_with(provider.preset + "/") ||
                            (provider.hosting == Hosting::cloud && !key.starts_with("groq/"));
    if (!sameSeller) found.price = found.longPrice = std::nullopt;
    facts.fillFrom(found);
  }
  return facts;
}

std::map<std::string, Facts> readStoredFacts(const Path& file) {
  try {
    const Json content = Json::parse(readFileIfPresent(file).value_or("{}"));
    if (content["format"].integer() != catalogFormat) return {};
    return events::decode<std::map<std::string, Facts>>(content["models"]);
  } catch (const Failure&) {
    return {};  // It is only a cache, which the next refresh replaces.
  }
}

}  // namespace

const std::map<std::string, Facts>& Catalog::stored() const {
  if (!stored_) stored_ = readStoredFacts(file_);
  return *stored_;
}

Facts Catalog::factsOf(const Target& target) const {
  const Provider& provider = target.provider;
  // How a model runs on the user's own server is up to that server.
  if (provider.hosting == Hosting::own) return {};
  Facts facts;
  const std::string& seller = provider.preset.empty() ? provider.name : provider.preset;
  if (const auto found = stored().find(seller + "/" + target.model); found != stored().end()) {
    facts = found->second;
  }
  facts.fillFrom(builtInFacts(target));
  return facts;
}

std::vector<std::string> Catalog::names() const {
  std::vector<std::string> all;
  all.reserve(stored().size() + builtInModels().size());
  for (const auto& entry : stored()) all.push_back(entry.first);
  for (const Json::Member& entry : builtInModels()) {
    if (!entry.key.ends_with('*') && !stored().contains(entry.key)) all.push_back(entry.key);
  }
  return all;
}

void Catalog::store(std::map<std::string, Facts> models) {
  const Json content{{"format", catalogFormat}, {"models", events::encode(models)}};
  writePrivateFile(file_, content.dump(), Durability::synced);
  stored_ = std::move(models);
}

}  // namespace lockstep::model
