#include "server/tools/patch_cautions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/edits/cautions.hpp"
#include "workspace/text/charset.hpp"

namespace lockstep::tools {
namespace {

struct Redactions {
  size_t marks = 0;
  size_t values = 0;

  void count(const std::optional<workspace::Content>& content, const secrets::Redactor& redactor) {
    const workspace::Decoded file(workspace::bytesIn(content).value_or(""));
    const size_t written = marksIn(file.text());
    marks += written;
    values += std::max(marksIn(redactor.redacted(std::string(file.text()))), written) - written;
  }

  static size_t marksIn(std::string_view text) {
    size_t found = 0;
    for (size_t at = 0; (at = text.find(secrets::redactionMark, at)) != std::string_view::npos;
         ++at) {
      ++found;
    }
    return found;
  }
};

}  // namespace

bool writesThroughHardLink(const PlannedFile& file) {
  return file.changes() && file.after && file.state.disk.links > 1;
}

std::vector<std::string> cautionsFor(const PatchPlan& plan, const workspace::Roots& roots) {
  const workspace::ProtectedPaths guarded = workspace::ProtectedPaths::find(roots);
  std::vector<std::string> cautions;
  for (const PlannedFile& file : plan.files()) {
    if (file.changes()) edits::addCautions(cautions, file.state, file.after.has_value(), guarded);
  }
  return cautions;
}

Task<std::vector<std::string>> objectionsTo(const PatchPlan& plan,
                                            edits::SessionVersions& versions) {
  const std::vector<PlannedFile>& files = plan.files();
  // What becomes of the text that each file holds now.
  std::vector<const PlannedFile*> heirs(files.size());
  for (const PlannedFile& file : files) {
    if (file.movedFrom) heirs[*file.movedFrom] = &file;
  }
  std::vector<std::string> objections;
  for (size_t index = 0; index < files.size(); ++index) {
    const PlannedFile& file = files[index];
    if (!file.changes() || !file.state.content) continue;
    const PlannedFile& heir = heirs[index] != nullptr ? *heirs[index] : file;
    const std::optional<std::string> objection =
        co_await versions.objection(file.state, heir.after);
    if (objection)
      objections.push_back(fmt::format("In {} it {}.", file.state.path.name, *objection));
  }
  co_return objections;
}

void requireLongLinesKept(const PatchPlan& plan) {
  const auto cutsIn = [](const std::optional<workspace::Content>& content) {
    const workspace::Decoded decoded(workspace::bytesIn(content).value_or(""));
    const std::string_view text = decoded.text();
    constexpr std::string_view mark = " more bytes]";
    size_t cuts = 0;
    for (size_t at = 0; (at = text.find(mark, at)) != std::string_view::npos; at += mark.size()) {
      const std::string_view before = text.substr(0, at);
      if (before.substr(0, before.find_last_not_of("0123456789") + 1).ends_with("[… ")) ++cuts;
    }
    return cuts;
  };
  // Any other file may speak of such a mark.
  const auto isLong = [](std::string_view line) { return line.size() > 1000; };
  for (const PlannedFile& file : plan.files()) {
    if (!file.changes() || !file.state.content ||
        cutsIn(file.after) <= cutsIn(file.state.content) ||
        std::ranges::none_of(split(file.state.content->bytes(), '\n'), isLong)) {
      continue;
    }
    throw Failure(Fault::denied,
                  fmt::format("The patch would cut a long line of {} to the part that you were "
                              "shown. Nothing was written. Replace only the text that changes, or "
                              "read that line whole with limit 1.",
                              file.state.path.name));
  }
}

void requireSecretsKept(const PatchPlan& plan, const secrets::Redactor& redactor) {
  const auto addsMark = [](const PlannedFile& file) {
    const auto marksIn = [](const std::optional<workspace::Content>& content) {
      return Redactions::marksIn(
          workspace::Decoded(workspace::bytesIn(content).value_or("")).text());
    };
    return file.changes() && marksIn(file.after) > marksIn(file.state.content);
  };
  const auto marked = std::ranges::find_if(plan.files(), addsMark);
  if (marked == plan.files().end()) return;
  Redactions before;
  Redactions after;
  for (const PlannedFile& file : plan.files()) {
    before.count(file.state.content, redactor);
    after.count(file.after, redactor);
  }
  if (after.marks <= before.marks || after.values >= before.values) return;
  throw Failure(
      Fault::denied,
      fmt::format("{0} stands for a value that is hidden from you, and the patch would put "
                  "that word in its place in {1}. Nothing was written. Change only the "
                  "text before or after each {0}.",
                  secrets::redactionMark, marked->state.path.name));
}

}  // namespace lockstep::tools
