#include "server/tools/presenting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "server/commands/output.hpp"

namespace lockstep::tools {
namespace {

/// Without the two lines that name the file.
std::string_view hunksOf(const Json& diff) {
  const std::string_view text = diff.text();
  const size_t first = text.find("\n@@ ");
  return text.starts_with("--- ") && first != std::string_view::npos ? text.substr(first + 1)
                                                                     : text;
}

void addDiff(call::ResultText& text, std::string_view heading, const Json& diff) {
  if (diff.text().empty()) return;
  text.remark(heading);
  text.add(hunksOf(diff));
}

/// Adds the members that the caller has no words for.
void addOthers(call::ResultText& text, Json object, std::initializer_list<const char*> worded) {
  for (const char* name : worded) object.erase(name);
  text.addMembers(object);
}

/// The paths that a patch has left empty by moving their files.
std::set<std::string> movedAway(const Json& files) {
  std::set<std::string> sources;
  for (const Json& file : files.items()) sources.insert(file["from"].text());
  std::set<std::string> paths;
  for (const Json& file : files.items()) {
    const std::string& path = file["path"].text();
    if (file["digest"].isNull() && sources.contains(path)) paths.insert(path);
  }
  return paths;
}

void presentPatchedFile(const Json& file, call::ResultText& text) {
  const std::string& path = file["path"].text();
  const bool exists = !file["digest"].isNull();
  if (file.contains("from")) {
    text.add(fmt::format("{}: moved from {}", path, file["from"].text()));
  } else if (!text.failed()) {
    text.add(fmt::format("{}: {}", path, exists ? "ok" : "deleted"));
  } else if (!exists) {
    text.add(path + ": does not exist");
  }
  if (file["dirty"].boolean()) text.remark("It is not saved yet.");
  addDiff(text, fmt::format("What changed in {} since you saw it:", path), file["diff"]);
  addDiff(text, "Your patch was merged with these changes:", file["mergedWith"]);
  addDiff(text, "The file also differs from your patch by this:", file["extraDiff"]);
  addOthers(
      text, file,
      {"path", "digest", "version", "dirty", "diff", "mergedWith", "extraDiff", "state", "from"});
}

}  // namespace

void presentPatch(call::ResultText& text) {
  const Json files = text.take("files");
  const std::set<std::string> left = movedAway(files);
  for (const Json& file : files.items()) {
    if (!left.contains(file["path"].text())) presentPatchedFile(file, text);
  }
  if (text.take("diff") == "" && !text.failed()) text.remark("The patch changed nothing.");
  text.take("merged");
  // The message gives all of these.
  for (const char* name : {"path", "nearest", "candidates"}) text.take(name);

  const Json declined = text.take("declined");
  for (const Json& hunk : declined.items()) {
    addDiff(text, fmt::format("The user declined this, so {} lacks it:", hunk["path"].text()),
            hunk["diff"]);
  }
  if (const Json reason = text.take("reason"); !reason.text().empty()) {
    text.remark(fmt::format("The user said: {}", reason.text()));
  }
  if (const Json errors = text.take("diagnostics"); !errors.items().empty()) {
    text.remark("The editor reports new errors:");
    presentDiagnostics(errors, text);
  }
}

std::string summarisePatch(const Json& result) {
  const Json& files = result["files"];
  if (!files.isArray()) return "done";
  return counted(files.items().size() - movedAway(files).size(), "file", "files");
}

void presentCommand(call::ResultText& text) {
  if (text.failed()) return;
  Json output = text.take("output");
  if (Json plain = text.take("plainOutput"); !plain.isNull()) output = std::move(plain);
  text.add(output.text());

  const Json outcome = text.take("outcome");
  const Json handle = text.take("handle");
  const int64_t exitCode = text.take("exitCode").integer();
  const std::string_view silent = output.text().empty() ? ", no output" : "";
  if (outcome == "running") {
    text.remark(fmt::format("running{}; handle {}", silent, handle.text()));
  } else if (outcome == "signalled") {
    text.remark(fmt::format("ended by {}{}", text.take("signal").text(), silent));
  } else if (outcome != "exited") {
    text.remark(fmt::format("{}{}", outcome.text(), silent));
  } else if (exitCode != 0 || !silent.empty() || !handle.isNull()) {
    text.remark(fmt::format("exit {}{}", exitCode, silent));
  }
  // Its plain form may be whole where `output` was cut.
  const bool cut = output.text().find(commands::OutputBuffer::leftOut) != std::string::npos;
  const Json lines = text.take("leftOutLines");
  if (const Json file = text.take("outputFile"); cut && !file.isNull()) {
    const std::string part = lines.items().size() == 2
                                 ? fmt::format("lines {} to {}, which are left out",
                                               lines.item(0).integer(), lines.item(1).integer())
                                 : "the whole output";
    text.remark(
        fmt::format("For {}, search or read_file {} (commands cannot read it)", part, file.text()));
  }
  // The notes and the hint say all that the model needs of these.
  for (const char* name : {"truncated", "view", "unsaved", "suggestedPermissions"}) text.take(name);
}

void presentDiagnostics(const Json& diagnostics, call::ResultText& text) {
  constexpr std::array<std::string_view, 4> severities = {"error", "warning", "note", "hint"};
  for (const Json& one : diagnostics.items()) {
    const int64_t severity = std::clamp<int64_t>(one["severity"].integer(), 1, severities.size());
    text.add(fmt::format("{}:{}:{}: {}: {}", one["path"].text(), one["line"].integer(),
                         one["range"]["start"]["character"].integer() + 1,
                         severities.at(static_cast<size_t>(severity - 1)), one["message"].text()));
  }
}

std::string counted(const Json& listOrNumber, std::string_view one, std::string_view many) {
  if (!listOrNumber.isArray() && !listOrNumber.isInteger()) return "done";
  const int64_t count = listOrNumber.integer(std::ssize(listOrNumber.items()));
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::optional<std::string> summariseImage(const Json& result) {
  if (!result.contains("width")) return std::nullopt;
  return fmt::format("image, {}×{}", result["width"].integer(), result["height"].integer());
}

}  // namespace lockstep::tools
