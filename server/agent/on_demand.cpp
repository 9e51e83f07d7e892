#include "server/agent/on_demand.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "server/agent/conversation.hpp"
#include "server/agent/wording.hpp"
#include "server/call/call_by_name.hpp"

namespace lockstep::agent {
namespace {

constexpr size_t mostToolsUpFront = 64;
/// Their definitions may take this part of the context window.
constexpr int64_t toolsShareOfWindow = 5;
constexpr size_t mostToolsFound = 8;
constexpr size_t mostBytesFound = size_t{16} << 10;
constexpr size_t mostQueryWords = 16;

constexpr std::string_view findToolsSchema = R"({
  "type": "object",
  "properties": {
    "query": {"type": "string",
              "description": "A few keywords, or a tool's name. Leave it out to list every name."}
  }
})";

size_t bytesOfDefinition(const call::ToolSpec& spec) {
  return spec.name.size() + spec.description.size() + spec.inputSchema.dump().size();
}

std::vector<std::string> wordsOfQuery(std::string_view query) {
  std::string text = asciiLower(utf8Prefix(query, 1000));
  const auto separates = [](char letter) {
    return std::ispunct(static_cast<unsigned char>(letter)) != 0;
  };
  std::ranges::replace_if(text, separates, ' ');
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    if (word.size() > 1 && words.size() < mostQueryWords) words.emplace_back(word);
  }
  return words;
}

/// Best first. A word counts for more in a name than in a description, and for more if it is rare.
std::vector<const call::ToolSpec*> rankTools(const call::Toolset& tools, std::string_view query) {
  struct Candidate {
    const call::ToolSpec* spec;
    std::string name;
    std::string description;
    double score = 0;
  };
  std::vector<Candidate> candidates;
  candidates.reserve(tools.size());
  for (const auto& tool : tools) {
    const call::ToolSpec& spec = tool->spec();
    if (spec.name == query) return {&spec};
    candidates.push_back({&spec, asciiLower(spec.name), asciiLower(spec.description)});
  }
  for (const std::string& word : wordsOfQuery(query)) {
    const auto weight = [&](const Candidate& one) {
      if (one.name.find(word) != std::string::npos) return 3.0;
      return one.description.find(word) != std::string::npos ? 1.0 : 0.0;
    };
    const auto holders = static_cast<double>(
        std::ranges::count_if(candidates, [&](const Candidate& one) { return weight(one) > 0; }));
    for (Candidate& one : candidates) one.score += weight(one) / std::max(holders, 1.0);
  }
  std::stable_sort(
      candidates.begin(), candidates.end(),
      [](const Candidate& one, const Candidate& other) { return one.score > other.score; });
  std::vector<const call::ToolSpec*> ranked;
  for (const Candidate& one : candidates) {
    if (one.score > 0) ranked.push_back(one.spec);
  }
  return ranked;
}

Json searchTools(const call::Toolset& tools, std::string_view query) {
  Json result = Json::object();
  if (query.empty()) {
    for (const auto& tool : tools) result.edit("names").push(tool->spec().name);
    return result;
  }
  const std::vector<const call::ToolSpec*> ranked = rankTools(tools, query);
  Json::Array found;
  size_t bytes = 0;
  for (const call::ToolSpec* spec : ranked) {
    bytes += bytesOfDefinition(*spec);
    if (found.size() == mostToolsFound || (!found.empty() && bytes > mostBytesFound)) break;
    found.push_back({{"name", spec->name},
                     {"description", spec->description},
                     {"inputSchema", spec->inputSchema}});
  }
  const size_t more = ranked.size() - found.size();
  result.set("tools", std::move(found));
  if (more > 0) result.set("note", fmt::format("{} more match less well.", more));
  if (ranked.empty()) result.set("note", "None matches. Leave `query` out to list every name.");
  return result;
}

class FindingTools final : public call::Action {
 public:
  FindingTools(const call::Toolset& tools, std::string query)
      : tools_(tools), query_(std::move(query)) {
    intent.title = "Find tools";
  }

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    const auto search = [this] { return searchTools(tools_, trim(query_)); };
    Json found = co_await async::offload(search);
    co_return call::Result(std::move(found));
  }

 private:
  const call::Toolset& tools_;
  std::string query_;
};

class FindTools final : public call::Tool {
 public:
  FindTools(call::Toolset tools, const std::string& programs)
      : tools_(std::move(tools)),
        spec_{"find_tools",
              fmt::format("Search the further tools that the user has connected, such as those of: "
                          "{}. Gives the name, description and inputSchema of the best matches. "
                          "Run one with {}.",
                          programs, call::callByNameTool),
              Json::parse(findToolsSchema), true} {}

  const call::ToolSpec& spec() const override { return spec_; }

  events::CallWording describe(const Json& arguments) const override {
    return {events::CallKind::other, std::string(trim("Find tools " + arguments["query"].text()))};
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    co_return std::make_unique<FindingTools>(tools_, call.arguments["query"].text());
  }

 private:
  call::Toolset tools_;
  call::ToolSpec spec_;
};

}  // namespace

void ToolsOnDemand::apply(Session& session, int64_t contextWindow, call::Toolset& offered,
                          call::Toolset& all) {
  const auto isForeign = [](const auto& tool) { return !tool->spec().program.empty(); };
  call::Toolset foreign;
  std::ranges::copy_if(offered, std::back_inserter(foreign), isForeign);
  if (programs_.empty()) {
    size_t bytes = 0;
    std::vector<std::string> programs;
    for (const auto& tool : foreign) {
      const call::ToolSpec& spec = tool->spec();
      bytes += bytesOfDefinition(spec);
      if (programs.empty() || programs.back() != spec.program) programs.push_back(spec.program);
    }
    const int64_t tokens = estimateTokens(bytes);
    if (foreign.empty() ||
        (foreign.size() <= mostToolsUpFront && tokens <= contextWindow / toolsShareOfWindow)) {
      return;
    }
    programs_ = join(programs, ", ");
    session.notice(call::Level::info,
                   fmt::format("The {} tools of {} would add about {} tokens to every request, so "
                               "the model looks them up as it needs them. To have fewer, turn a "
                               "server off, or deny tools in `rules`.",
                               foreign.size(), programs_, tokens));
  }
  std::erase_if(offered, isForeign);
  const auto finder = std::make_shared<FindTools>(std::move(foreign), programs_);
  for (call::Toolset* tools : {&offered, &all}) {
    tools->push_back(finder);
    addCallByName(*tools);
  }
}

void addCallByName(call::Toolset& tools) {
  if (findTool(tools, call::callByNameTool) == nullptr) tools.push_back(call::makeCallByName());
}

void unwrapCallByName(CallRequest& call, const call::Toolset& all) {
  if (call.name != call::callByNameTool || call.defect) return;
  const call::Tool* tool = findTool(all, call.arguments["name"].text());
  if (tool == nullptr) return;
  if (tool->spec().program.empty() && !call::isLanguageTool(tool->spec().name)) return;
  Json arguments = call.arguments["arguments"];
  // Some models, and some APIs' schemas, can give an open-ended object only as text.
  if (arguments.isString()) arguments = Json::tryParse(arguments.text()).value_or(arguments);
  call.name = tool->spec().name;
  call.arguments = arguments.isNull() ? Json::object() : std::move(arguments);
}

}  // namespace lockstep::agent
