#include "server/context/fuzzy.hpp"
#include "server/context/mention_syntax.hpp"
#include "server/tools/symbol_name.hpp"
#include "tests/fuzz/targets.hpp"

namespace lockstep::fuzz {

void mentions(std::string_view input) {
  const std::vector<context::Readings> found = context::parseMentions(input);
  require(found.size() <= context::mostMentionsRead);
  for (const context::Readings& readings : found) {
    for (const std::string& name : readings) {
      require(!name.empty() && name.size() <= context::longestMention);
      const std::optional<context::FilePart> part = context::FilePart::parse(name);
      require(!part || (name.starts_with(part->path) && part->firstLine <= part->lastLine &&
                        (part->firstLine > 0) == part->symbol.empty()));
    }
  }

  // Whatever completion writes must be read back as the same name.
  const std::string_view name = input.substr(0, std::min<size_t>(input.find_first_of("\r\n"), 300));
  if (name.empty()) return;
  const auto again = context::parseMentions("Read " + context::writeMention(name) + " now");
  require(again.size() == 1 && again.front().front() == name);

  const context::FuzzyQuery query(name.substr(name.size() / 2));
  require(query.score(name) && query.mayMatch(context::FuzzyQuery::maskOf(name)));
  require(name.find(tools::SymbolName(name).own) != std::string_view::npos);
}

}  // namespace lockstep::fuzz
