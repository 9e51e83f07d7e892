// libFuzzer targets for the parsers. $LOCKSTEP_FUZZ names the one to run. A `Failure` is a parser's
// way to refuse; any other exception, crash or broken property is a finding.

#include <sys/mman.h>

#include <cstdlib>
#include <map>

#include "base/failure.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "protocol/framing.hpp"
#include "protocol/schema.hpp"
#include "sandbox/network/egress_request.hpp"
#include "server/http/sse.hpp"
#include "server/journal/chain.hpp"
#include "server/model/proxy_request.hpp"
#include "server/policy/shell.hpp"
#include "workspace/patch/file_patch.hpp"

namespace lockstep {
namespace {

void require(bool property) {
  if (!property) std::abort();
}

/// The input up to its first form feed, and after it.
std::pair<std::string_view, std::string_view> halves(std::string_view input) {
  const size_t cut = std::min(input.find('\f'), input.size());
  return {input.substr(0, cut), input.substr(std::min(cut + 1, input.size()))};
}

std::string framesOf(std::string_view input, protocol::Framing framing, size_t chunk) {
  protocol::FrameDecoder decoder(framing, 500);
  std::string seen;
  for (size_t at = 0; at < input.size(); at += chunk) {
    decoder.feed(input.substr(at, chunk));
    while (const auto frame = decoder.next()) seen += frame->problem ? "!" : frame->body + "|";
  }
  return seen;
}

void fuzzFrames(std::string_view input) {
  for (const auto framing : {protocol::Framing::headers, protocol::Framing::lines}) {
    require(framesOf(input, framing, 3) == framesOf(input, framing, input.size()));
  }
}

void fuzzJson(std::string_view input) {
  const auto [first, second] = halves(input);
  const Json value = Json::parse(first, Json::Dialect::relaxed);
  const std::optional<Json> again = Json::tryParse(value.dump());
  require(again && again->dump() == value.dump());
  protocol::checkSchema(value, Json::parse(second));
}

std::string eventsOf(std::string_view input, size_t chunk) {
  http::SseParser parser;
  std::string seen;
  const auto keep = [&](const http::SseEvent& event) {
    seen.append(event.type).append("|").append(event.data).append("|");
  };
  for (size_t at = 0; at < input.size(); at += chunk) parser.feed(input.substr(at, chunk), keep);
  parser.finish(keep);
  return seen;
}

void fuzzSse(std::string_view input) {
  require(eventsOf(input, 1) == eventsOf(input, input.size()));
}

void fuzzPatch(std::string_view input) {
  const auto [patch, file] = halves(input);
  if (!patch.starts_with('*')) {
    const std::string whole = workspace::applyWhole(file, patch);
    require(whole.starts_with(utf8Bom) || !file.starts_with(utf8Bom));
    const size_t middle = patch.size() / 2;
    const workspace::Replacement edit{std::string(patch.substr(0, middle)),
                                      std::string(patch.substr(middle))};
    workspace::applyReplacements(std::string(file), {edit}, "file");
  }
  for (const workspace::FilePatch& part : workspace::parseEnvelope(patch)) {
    if (const auto* chunks = std::get_if<std::vector<workspace::Chunk>>(&part.change)) {
      workspace::applyChunks(file, *chunks, part.path);
    }
  }
}

void fuzzShell(std::string_view input) {
  // Whatever comes before it, a command on a line of its own is seen, or nothing is understood.
  const policy::Script script = policy::parseShell(std::string(input) + " \n\nlast");
  require(!script.understood || script.commands.back().words == std::vector<std::string>{"last"});
}

void fuzzLog(std::string_view input) {
  // A true first line, since the fuzzer could never guess a hash.
  const auto [event, rest] = halves(input);
  const std::string log =
      journal::formatLine(journal::Chain().hashOfNext(event), event) + std::string(rest);
  const Fd file(::memfd_create("log", MFD_CLOEXEC));
  writeAll(file.get(), log, "the log");
  journal::Progress progress;
  journal::scanLog(file.get(), progress, [](const journal::Record&, uint64_t) {});
  require(progress.damage.has_value() == (progress.offset < log.size()));
}

void fuzzProxy(std::string_view input) {
  if (input.find("/provider") != std::string_view::npos) model::ProxyRequest::parse(input);
  const auto request = sandbox::EgressRequest::parse(input);
  const std::string passedOn = request.forwarded(true, {});
  try {
    const auto next = sandbox::EgressRequest::parse(passedOn.substr(0, passedOn.find("\r\n\r\n")));
    require(next.target == request.target && next.authorization.empty() &&
            (request.tunnel ||
             (next.bodyBytes == request.bodyBytes && next.chunked == request.chunked)));
  } catch (const Failure&) {
    require(false);
  }
}

}  // namespace
}  // namespace lockstep

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace lockstep;
  static const std::map<std::string, void (*)(std::string_view)> targets = {
      {"frames", fuzzFrames}, {"json", fuzzJson}, {"sse", fuzzSse},    {"patch", fuzzPatch},
      {"shell", fuzzShell},   {"log", fuzzLog},   {"proxy", fuzzProxy}};
  static const auto target = targets.at(environmentVariable("LOCKSTEP_FUZZ").value_or(""));
  try {
    target({data, size});
  } catch (const Failure&) {
    return 0;
  }
  return 0;
}
