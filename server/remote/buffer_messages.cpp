#include "server/remote/buffer_messages.hpp"

#include <algorithm>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "protocol/lsp_types.hpp"

namespace lockstep::remote {
namespace {

using workspace::Document;
using workspace::Text;

/// One replacement that makes `after` of `before`, cut between characters.
Json encodeSplice(std::string_view before, std::string_view after) {
  const auto sameStart = std::ranges::mismatch(before, after).in2 - after.begin();
  const size_t start = utf8Prefix(after, static_cast<size_t>(sameStart)).size();
  before.remove_prefix(start);
  after.remove_prefix(start);
  const auto sameEnd =
      std::mismatch(before.rbegin(), before.rend(), after.rbegin(), after.rend()).second -
      after.rbegin();
  const size_t kept = utf8Suffix(after, static_cast<size_t>(sameEnd)).size();
  return {{"start", start},
          {"removed", before.size() - kept},
          {"text", after.substr(0, after.size() - kept)}};
}

std::string spliced(std::string text, const JsonReader& splice) {
  const int64_t start = splice["start"].integer(0, static_cast<int64_t>(text.size()));
  const int64_t removed = splice["removed"].integer(0);
  text.replace(static_cast<size_t>(start), static_cast<size_t>(removed), splice["text"].text());
  return text;
}

/// Both of its texts mostly equal the buffer's, so they go as splices of that.
Json encodeBaseline(const Document& document) {
  const workspace::Baseline& baseline = document.baseline;
  const std::string text = document.text.toString();
  Json encoded{{"stamp", baseline.stamp}};
  if (baseline.text) encoded.set("text", encodeSplice(text, baseline.text->toString()));
  if (baseline.disk && isValidUtf8(*baseline.disk)) {
    encoded.set("disk", encodeSplice(text, *baseline.disk));
  } else if (baseline.disk) {
    encoded.set("diskBytes", toBase64(*baseline.disk));
  }
  return encoded;
}

workspace::Baseline decodeBaseline(const Text& current, const JsonReader& input) {
  workspace::Baseline baseline{.stamp = input["stamp"].text()};
  const std::string text = current.toString();
  if (input["text"].present()) {
    const std::string then = spliced(text, input["text"]);
    baseline.text = then == text ? current : Text(then, current.counting());
  }
  std::optional<std::string> disk;
  if (input["disk"].present()) disk = spliced(text, input["disk"]);
  if (input["diskBytes"].present()) disk = fromBase64(input["diskBytes"].text());
  if (disk) baseline.disk = std::make_shared<const std::string>(std::move(*disk));
  return baseline;
}

}  // namespace

Json encodeCounting(const workspace::Counting& counting) {
  return {{"encoding", static_cast<int>(counting.encoding)},
          {"crEndsLine", counting.crEndsLine},
          {"impliedFinalNewline", counting.impliedFinalNewline}};
}

workspace::Counting decodeCounting(const JsonReader& input) {
  const int64_t last = static_cast<int64_t>(workspace::Encoding::utf32);
  return {static_cast<workspace::Encoding>(input["encoding"].integer(0, last)),
          input["crEndsLine"].boolean(), input["impliedFinalNewline"].boolean()};
}

Json encodeChange(const Document& sent, const Document& now) {
  const auto changedAt =
      std::chrono::duration_cast<std::chrono::microseconds>(now.changedAt.time_since_epoch());
  Json change{{"uri", now.uri},
              {"path", encodePath(now.path)},
              {"version", now.version},
              {"changedAt", changedAt.count()},
              {"dirty", now.declaredDirty},
              {"outOfSync", now.outOfSync},
              {"edited", now.edited}};
  const bool first = sent.uri.empty();
  if (first || sent.text != now.text) {
    change.set("text", encodeSplice(sent.text.toString(), now.text.toString()));
    change.set("counting", encodeCounting(now.text.counting()));
  }
  if (first || sent.baseline.disk != now.baseline.disk ||
      sent.baseline.stamp != now.baseline.stamp || sent.baseline.text != now.baseline.text) {
    change.set("baseline", encodeBaseline(now));
  }
  return change;
}

void applyChange(Document& document, const JsonReader& change) {
  constexpr int64_t latestMicroseconds = INT64_MAX / 1000;
  document.uri = change["uri"].text();
  document.path = decodePath(change["path"]);
  document.version = change["version"].integer();
  document.changedAt = std::chrono::system_clock::time_point(
      std::chrono::microseconds(change["changedAt"].integer(0, latestMicroseconds)));
  document.declaredDirty.reset();
  if (change["dirty"].present()) document.declaredDirty = change["dirty"].boolean();
  document.outOfSync = change["outOfSync"].boolean();
  document.edited = change["edited"].boolean();
  if (change["text"].present()) {
    document.text =
        Text(spliced(document.text.toString(), change["text"]), decodeCounting(change["counting"]));
  }
  if (change["baseline"].present())
    document.baseline = decodeBaseline(document.text, change["baseline"]);
}

Json encodeEdit(const editor::EditRequest& request, bool withWholeTexts) {
  Json buffers = Json::array();
  for (const editor::BufferEdit& buffer : request.edits) {
    Json edits = Json::array();
    for (const workspace::TextEdit& edit : buffer.edits)
      edits.push({{"range", protocol::encodeRange(edit.range)}, {"text", edit.text}});
    buffers.push({{"uri", buffer.uri},
                  {"path", encodePath(buffer.path)},
                  {"version", buffer.version},
                  {"edits", std::move(edits)},
                  {"text", withWholeTexts ? std::string_view(buffer.text) : std::string_view()}});
  }
  return {{"buffers", std::move(buffers)},
          {"label", request.label},
          {"waitedMs", request.waited.count()}};
}

editor::EditRequest decodeEdit(const JsonReader& input) {
  editor::EditRequest request{.label = input["label"].text(),
                              .waited = std::chrono::milliseconds(input["waitedMs"].integer())};
  for (const JsonReader& buffer : input["buffers"].items()) {
    request.edits.push_back({.uri = buffer["uri"].text(),
                             .path = decodePath(buffer["path"]),
                             .version = buffer["version"].integer(),
                             .text = buffer["text"].text()});
    for (const JsonReader& edit : buffer["edits"].items()) {
      request.edits.back().edits.push_back(
          {protocol::decodeRange<workspace::Range>(edit["range"]), edit["text"].text()});
    }
  }
  return request;
}

Json encodeDiagnostics(const std::vector<editor::Diagnostic>& diagnostics) {
  Json encoded = Json::array();
  for (const editor::Diagnostic& one : diagnostics) {
    encoded.push({{"path", encodePath(one.path)},
                  {"range", protocol::encodeRange(one.range)},
                  {"severity", one.severity},
                  {"message", one.message}});
  }
  return encoded;
}

std::vector<editor::Diagnostic> decodeDiagnostics(const JsonReader& input) {
  std::vector<editor::Diagnostic> diagnostics;
  for (const JsonReader& one : input.items()) {
    diagnostics.push_back({decodePath(one["path"]),
                           protocol::decodeRange<workspace::Range>(one["range"]),
                           static_cast<int>(one["severity"].integer(1, 4)), one["message"].text()});
  }
  return diagnostics;
}

Json encodePath(const Path& path) { return protocol::uriOfPath(path); }

Path decodePath(const JsonReader& input) {
  const std::optional<Path> path = protocol::pathOfUri(input.text());
  if (!path) input.reject("must be a file: URI");
  return *path;
}

}  // namespace lockstep::remote
