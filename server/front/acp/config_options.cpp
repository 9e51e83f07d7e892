#include "server/front/acp/config_options.hpp"

#include <algorithm>

#include "base/async/sync.hpp"
#include "server/events/session.hpp"
#include "server/front/acp/messages.hpp"
#include "server/front/requests.hpp"

namespace lockstep::acp {
namespace {

/// An editor waits for this before it opens its chat.
constexpr std::chrono::seconds modelListPatience{2};
/// Stands for no effort at all, which leaves it to the provider.
constexpr std::string_view providersEffort = "default";

Json pickerOf(std::string_view id, std::string_view name, std::string_view category,
              std::string_view current, Json options) {
  return {{"id", id},
          {"name", name},
          {"category", category},
          {"type", "select"},
          {"currentValue", current},
          {"options", std::move(options)}};
}

Json choicesOf(const std::vector<std::string>& values) {
  Json choices = Json::array();
  for (const std::string& value : values) choices.push({{"value", value}, {"name", value}});
  return choices;
}

}  // namespace

Task<std::vector<std::string>> listModels(api::Host& host, std::stop_token stop) {
  const Json none = Json::object();
  const async::Deadline deadline(stop, modelListPatience);
  std::vector<std::string> names;
  try {
    const Json listed = co_await front::request(host, "model/list", none, deadline.token());
    for (const Json& model : listed["models"].items()) names.push_back(model["id"].text());
  } catch (const Failure&) {
    async::throwIfCancelled(stop);
  }
  co_return names;
}

Json configOptionsOf(const config::Settings& settings, api::Options current,
                     std::vector<std::string> models) {
  if (!current.effort) current.effort = settings.effort;
  Json pickers = Json::array();

  const Json modes = modesOf(settings, current.mode.value_or(settings.mode));
  Json modeChoices = Json::array();
  for (const Json& mode : modes["availableModes"].items()) {
    modeChoices.push(
        {{"value", mode["id"]}, {"name", mode["name"]}, {"description", mode["description"]}});
  }
  pickers.push(
      pickerOf("mode", "Mode", "mode", modes["currentModeId"].text(), std::move(modeChoices)));

  if (const std::optional<std::string> model = current.model ? current.model : settings.model) {
    models.push_back(*model);
    models.push_back(settings.model.value_or(*model));
    for (const Json::Member& named : settings.values["models"].members()) {
      if (named.key.find('*') == std::string::npos) models.push_back(named.key);
    }
    std::ranges::sort(models);
    models.erase(std::unique(models.begin(), models.end()), models.end());
    pickers.push(pickerOf("model", "Model", "model", *model, choicesOf(models)));
  }

  std::vector<std::string> efforts;
  if (!current.effort) efforts.emplace_back(providersEffort);
  for (const auto& name : config::namesOf(config::Effort())) efforts.emplace_back(name);
  const std::string effort(current.effort ? events::nameOf(*current.effort) : providersEffort);
  pickers.push(pickerOf("effort", "Effort", "thought_level", effort, choicesOf(efforts)));
  return pickers;
}

api::Options decodeConfigOption(const JsonReader& params) {
  const JsonReader value = params["value"];
  switch (params["configId"].oneOf({"mode", "model", "effort"})) {
    case 0: return {.mode = events::requireNamed<config::Mode>(value)};
    case 1: return {.model = value.text()};
    default:
      if (value.text() == providersEffort) return {};
      return {.effort = events::requireNamed<config::Effort>(value)};
  }
}

}  // namespace lockstep::acp
