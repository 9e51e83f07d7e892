#include "server/cli/models.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/async/scope.hpp"
#include "base/text.hpp"
#include "server/front/terminal/terminal.hpp"
#include "server/model/models.hpp"

namespace lockstep::cli {
namespace {

using ModelRow = std::array<std::string, 9>;

ModelRow rowOf(const model::ModelInfo& info) {
  const model::Facts& facts = info.facts;
  const auto count = [](std::optional<int64_t> tokens) {
    return tokens ? std::to_string(*tokens) : "unknown";
  };
  const auto rate = [&](auto pick) {
    return facts.price ? fmt::format("{:g}", pick(*facts.price)) : "unknown";
  };
  using model::Price;
  std::string vision = "unknown";
  if (facts.vision) vision = *facts.vision ? "yes" : "no";
  std::string efforts = facts.efforts ? join(*facts.efforts, ",") : "unknown";
  if (efforts.empty()) efforts = "-";
  return {info.name,
          count(facts.contextWindow),
          count(facts.maxOutputTokens),
          rate([](const Price& price) { return price.input; }),
          rate([](const Price& price) { return price.output; }),
          rate([](const Price& price) { return price.cacheRead.value_or(price.input); }),
          rate([](const Price& price) { return price.cacheWrite.value_or(price.input); }),
          vision,
          efforts};
}

void printModelTable(const std::vector<model::ModelInfo>& models) {
  std::vector<ModelRow> rows = {{"Model", "Window", "Output", "$ in", "$ out", "$ cache read",
                                 "$ cache write", "Images", "Effort"}};
  rows.reserve(models.size() + 1);
  for (const model::ModelInfo& info : models) rows.push_back(rowOf(info));
  std::array<size_t, std::tuple_size_v<ModelRow>> widths{};
  for (const ModelRow& row : rows) {
    for (size_t at = 0; at < row.size(); ++at)
      widths.at(at) = std::max(widths.at(at), row[at].size());
  }
  terminal::Terminal out(stdout);
  for (const ModelRow& row : rows) {
    std::string line;
    for (size_t at = 0; at < row.size(); ++at)
      line += fmt::format("{:<{}}  ", row[at], widths.at(at));
    out.line(trim(line), &row == &rows.front() ? terminal::Style::bold : terminal::Style::plain);
  }
  out.line("Prices are in US dollars for a million tokens.", terminal::Style::dim);
}

Task<model::Models::Survey> surveyModels(model::Models& models, bool refresh) {
  const std::stop_token never;
  if (refresh) {
    const size_t count = co_await models.refresh(never);
    terminal::Terminal(stderr).line(fmt::format("Stored the facts of {} models.", count));
  }
  co_return co_await models.survey(never);
}

}  // namespace

int runModels(const Context& context, bool refresh, bool json) {
  context.settings.requireValid();
  std::vector<Path> untrusted = context.settings.sandbox.write;
  if (!isWithin(context.paths.home, context.root)) untrusted.push_back(context.root);
  secrets::Redactor redactor;
  model::Models models(context.settings, context.paths, redactor, untrusted);
  const model::Models::Survey survey =
      async::run(async::finally(surveyModels(models, refresh), models.shutdown()));
  for (const std::string& error : survey.errors)
    terminal::Terminal(stderr).line("lockstep: warning: " + error, terminal::Style::yellow);
  if (!json) {
    printModelTable(survey.models);
    return 0;
  }
  Json listed = Json::object();
  for (const model::ModelInfo& info : survey.models)
    listed.editMembers().push_back({info.name, events::encode(info.facts)});
  fmt::print("{}\n", listed.dumpIndented());
  return 0;
}

}  // namespace lockstep::cli
