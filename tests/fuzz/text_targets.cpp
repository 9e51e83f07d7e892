// What a model or a user writes: patches, buffers, commands and the small languages.

#include <re2/re2.h>

#include "base/text.hpp"
#include "base/url.hpp"
#include "protocol/lsp_types.hpp"
#include "sandbox/network/hosts.hpp"
#include "server/commands/terminal_text.hpp"
#include "server/drafts/merge_catch_up.hpp"
#include "server/edits/printed_files.hpp"
#include "server/extensions/library/markdown_file.hpp"
#include "server/extensions/packages/source.hpp"
#include "server/front/lsp/ai_comment.hpp"
#include "server/policy/rules.hpp"
#include "server/policy/shell.hpp"
#include "server/remote/buffer_messages.hpp"
#include "server/review/test_script.hpp"
#include "tests/fuzz/targets.hpp"
#include "workspace/documents/text.hpp"
#include "workspace/documents/translation.hpp"
#include "workspace/patch/file_patch.hpp"
#include "workspace/patch/selection.hpp"
#include "workspace/paths/git_config.hpp"
#include "workspace/paths/glob.hpp"
#include "workspace/scan/matcher.hpp"
#include "workspace/scan/path_filter.hpp"
#include "workspace/text/charset.hpp"
#include "workspace/text/diff.hpp"
#include "workspace/text/merge.hpp"
#include "workspace/text/reformatting.hpp"

namespace lockstep::fuzz {
namespace {

using namespace workspace;

void requireEditsToArrive(const std::string& from, const std::string& to, const Counting& how) {
  const std::vector<TextEdit> edits = editsBetween(from, to, how);
  Text text(from, how);
  require(accepts([&] {
    for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) text = text.edited(*edit);
  }));
  require(text.toString() == to);
}

/// Whatever conflicts there are, a draft is left with every line that either side has added.
void requireCatchUpToKeep(std::string_view base, std::string_view own, std::string_view theirs) {
  const auto changeTo = [&](std::string_view text) {
    return drafts::Changes{{"file", Content(std::string(base)), Content(std::string(text))}};
  };
  const drafts::CatchUp plan(changeTo(own), changeTo(theirs));
  if (looksBinary(base) || looksBinary(own) || looksBinary(theirs)) return;
  const auto written = plan.files.find("file");
  const std::string_view kept =
      written == plan.files.end() ? own : bytesIn(written->second).value();
  for (const std::string_view side : {own, theirs}) {
    for (std::string_view line : splitLines(side)) {
      line = trim(line);
      require(base.find(line) != std::string_view::npos ||
              kept.find(line) != std::string_view::npos);
    }
  }
}

/// The short cuts of a search must lose no line that RE2 alone would find.
void searchLike(std::string_view pattern, std::string_view text) {
  // RE2 spends seconds on a counted repeat inside another, which is no finding.
  if (std::count(pattern.begin(), pattern.end(), '{') > 1 || pattern.size() > 40) return;
  size_t found = 0;
  LineMatcher(std::string(pattern)).scan(text, [&](std::string_view, size_t) {
    ++found;
    return true;
  });
  RE2::Options options(RE2::Quiet);
  options.set_never_nl(true);
  const RE2 plain("(?m)" + std::string(pattern), options);
  for (const std::string_view line : splitLines(text)) {
    if (RE2::PartialMatch(std::string(withoutEnding(line)), plain)) --found;
  }
  require(found == 0);
}

void drawOnTerminal(std::string_view first, std::string_view second) {
  commands::TerminalText terminal;
  std::string text = terminal.feed(first);
  text += terminal.feed(second);
  text += terminal.flush();
  require(std::ranges::none_of(
      text, [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; }));
}

void fitReply(std::string_view file, std::string_view reply) {
  const auto third = file.size() / 3;
  const SelectedText place{std::string(file.substr(0, third)),
                           std::string(file.substr(third, third)),
                           std::string(file.substr(2 * third))};
  if (const auto code = codeInReply(reply, place.selected)) fittedTo(place, *code, true);
  if (const auto moved = place.followedInto(reply))
    require(moved->before + moved->selected + moved->after == reply);
}

void undoOverFormatting(std::string_view base, std::string_view current) {
  require(withoutReformatting(base, base, current, Formatting::layout) == current);
  require(withoutReformatting(base, current, base, Formatting::layout) == base);
  mergeOverFormatting(base, base.substr(base.size() / 2), current, Formatting::spacing);
}

void parseHost(std::string_view text) {
  if (const auto endpoint = sandbox::Endpoint::parsePattern(text)) {
    require(sandbox::Endpoint::parsePattern(endpoint->toString()) == endpoint);
  }
}

void parseUri(std::string_view text) {
  if (const auto path = protocol::pathOfUri(text)) {
    require(protocol::pathOfUri(protocol::uriOfPath(*path)) == path);
  }
}

void splitUrl(std::string_view text) {
  const Url url = Url::parse(text);
  std::string whole = url.scheme ? std::string(*url.scheme) + "://" : "";
  if (url.userInfo) whole.append(*url.userInfo).append("@");
  require(whole.append(url.hostAndPort).append(url.rest) == text);
  require(url.hostAndPort.find_first_of("@/?#") == std::string_view::npos);
}

void parseSource(std::string_view text) {
  const auto source = extensions::Source::parse(text);
  require(!source.url.starts_with('-') && !source.ref.starts_with('-'));
  source.remote();
  source.shown();
  source.stem();
}

}  // namespace

void patch(std::string_view input) {
  const auto [text, file] = parts<2>(input);
  if (!text.starts_with('*')) {
    require(applyWhole(file, text).starts_with(utf8Bom) || !file.starts_with(utf8Bom));
    const size_t middle = text.size() / 2;
    const Replacement edit{std::string(text.substr(0, middle)), std::string(text.substr(middle))};
    applyReplacements(std::string(file), {edit}, "file");
  }
  for (const FilePatch& part : parseEnvelope(text)) {
    if (const auto* chunks = std::get_if<std::vector<Chunk>>(&part.change)) {
      applyChunks(file, *chunks, part.path);
    }
  }
}

void buffer(std::string_view input) {
  const auto [before, after, current] = parts<3>(input);
  require(applyHunks(before, after, diffFile("file", before, after).hunks) == after);
  mergeThreeWay(before, after, current);
  containsChange(before, after, current);
  requireCatchUpToKeep(before, after, current);

  const std::string shown = toValidUtf8(Decoded(before).text());
  require(agrees(shown, before, FinalNewline::exact));
  const std::string wanted = bufferTextFor(after, before, shown);
  require(isValidUtf8(wanted));
  for (const Encoding encoding : {Encoding::utf8, Encoding::utf16, Encoding::utf32}) {
    requireEditsToArrive(shown, wanted, {encoding, current.size() % 2 == 0});
  }

  const auto textOf = [](std::string_view bytes) { return Text(toValidUtf8(bytes), Counting()); };
  const Document first{.uri = "file:///a", .path = "/a", .text = textOf(before)};
  Document second = first;
  second.text = textOf(after);
  second.baseline = {std::make_shared<const std::string>(current), textOf(before)};
  Document mirror = first;
  const Json change = Json::parse(remote::encodeChange(first, second).dump());
  require(accepts([&] { remote::applyChange(mirror, JsonReader(change)); }));
  require(mirror.text == second.text && mirror.baseline.text == second.baseline.text &&
          *mirror.baseline.disk == current);
}

void shell(std::string_view input) {
  // Whatever comes before it, a command on a line of its own is seen, or nothing is understood.
  const std::string command = std::string(input) + " \n\nlast";
  const policy::Script script = policy::parseShell(command);
  require(!script.understood || script.commands.back().words == std::vector<std::string>{"last"});
  const auto verdict =
      policy::applyRules({{.tool = "*", .match = "last", .decision = config::Decision::deny}},
                         "run_command", {.effect = policy::Effect::command, .command = command});
  require(verdict && verdict->decision != config::Decision::allow);
  require(edits::filesPrintedBy(input).size() <= 100);

  const review::TestScript tests(input, {"./check all"});
  size_t done = 0;
  for (const review::TestScript::Runner& runner : tests.runners()) {
    require(done <= runner.begin && runner.begin < runner.end && runner.end <= input.size());
    require(runner.suite.covers(runner.suite));
    done = runner.end;
  }
  tests.reportingTo("file");
  review::TestScript::parseReport(input);
}

void snippets(std::string_view input) {
  const auto [language, first, second] = parts<3>(input);
  if (language == "glob") {
    for (const Glob& glob : Glob::expand(first)) glob.matches(second);
    PathFilter(first).chooses(second, second, false);
    matchesWildcard(first, second);
  }
  if (language == "search") searchLike(first, second);
  if (language == "terminal") drawOnTerminal(first, second);
  if (language == "git") parseGitConfig(first);
  if (language == "page")
    extensions::fillTemplate(extensions::MarkdownFile::parse(first).body, second);
  if (language == "comment") lsp::requestInComment(first);
  if (language == "rewrite") fitReply(first, second);
  if (language == "format") undoOverFormatting(first, second);
  if (language == "host") parseHost(first);
  if (language == "uri") parseUri(first);
  if (language == "url") splitUrl(first);
  if (language == "source") parseSource(first);
}

}  // namespace lockstep::fuzz
