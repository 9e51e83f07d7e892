#include "server/session/merge_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/counts.hpp"
#include "base/text.hpp"

namespace lockstep::session {
namespace {

using drafts::listBriefly;

std::string listReasons(const std::map<std::string, std::string>& reasons) {
  std::vector<std::string> items;
  items.reserve(reasons.size());
  for (const auto& [path, reason] : reasons) items.push_back(fmt::format("{} ({})", path, reason));
  return listBriefly(items, "; ");
}

std::string describeMergedTests(const MergeReport& report) {
  using review::TestVerdict;
  const TestVerdict verdict = report.tests.verdict;
  if (verdict == TestVerdict::none)
    return "The draft ran no command that is known as a test; the setting testCommands adds more.";
  std::string text = "The draft's tests passed";
  if (verdict == TestVerdict::failed) text = "The draft's tests failed";
  if (verdict == TestVerdict::unknown) text = "The draft's tests ran with no clear result";
  if (report.doubt)
    return fmt::format("{}, but their command is no evidence. {} Run them again.", text,
                       *report.doubt);
  if (!report.tests.current) return text + ", but the draft has changed since. Run them again.";
  if (report.differing.empty()) return text + ", on the same files as the merged workspace has.";
  return fmt::format(
      "{}, but the merged workspace differs from what they saw in {}. Run them again.", text,
      listBriefly(report.differing));
}

std::string describeMerge(const MergeReport& report) {
  const drafts::MergeOutcome& outcome = report.outcome;
  const bool nothingOffered =
      outcome.files.empty() && outcome.conflicts.empty() && outcome.needless.empty();
  std::vector<std::string> parts;
  if (!outcome.files.empty()) {
    std::vector<std::string> listed = outcome.listed;
    for (std::string& item : listed) {
      if (std::ranges::binary_search(outcome.deleted, item)) item += " (deleted)";
    }
    parts.push_back(fmt::format("{} {}: {}.", report.dryRun ? "Would merge" : "Merged",
                                countOfFiles(listed.size()), listBriefly(listed)));
  } else if (nothingOffered) {
    parts.emplace_back(report.remaining == 0 ? "The draft has nothing to merge."
                                             : "The draft has nothing to merge at that path.");
  } else {
    parts.emplace_back(report.dryRun ? "Nothing would be merged." : "Nothing was merged.");
  }
  if (!outcome.unsaved.empty())
    parts.push_back(fmt::format("Not saved yet: {}.", listBriefly(outcome.unsaved)));
  if (!outcome.needless.empty()) {
    parts.push_back(
        fmt::format("The workspace already has the changes to {}.", listBriefly(outcome.needless)));
  }
  if (!outcome.conflicts.empty()) {
    parts.push_back(
        fmt::format("In conflict, and left unchanged: {}.", listReasons(outcome.conflicts)));
  }
  if (!outcome.resolvable.empty()) {
    const bool all = outcome.resolvable.size() == outcome.conflicts.size();
    parts.push_back(fmt::format("The draft can catch up with the workspace to resolve {}.",
                                all ? "that" : listBriefly(outcome.resolvable)));
  }
  if (report.remaining > 0)
    parts.push_back(fmt::format("Still to merge: {}.", countOfFiles(report.remaining)));
  std::vector<std::string> ignored = report.ignored;
  if (std::erase(ignored, ".git/") > 0)
    parts.emplace_back("Only files are merged: any commits and branches stay in the draft.");
  if (!ignored.empty())
    parts.push_back(fmt::format("Ignored, so left in the draft: {}.", listBriefly(ignored)));
  if (!report.sensitive.empty()) {
    parts.push_back(
        fmt::format("Sensitive, so left in the draft: {}.", listBriefly(report.sensitive)));
  }
  if (!outcome.files.empty() || !outcome.needless.empty())
    parts.push_back(describeMergedTests(report));
  return toValidUtf8(join(parts, " "));
}

}  // namespace

events::DraftMerged MergeReport::event() const {
  review::TestSummary merged = tests;
  merged.current = tests.current && differing.empty();
  events::DraftMerged event{.files = outcome.files,
                            .reasons = outcome.conflicts,
                            .ignored = ignored,
                            .remaining = remaining,
                            .tests = events::encode(std::move(merged)),
                            .message = describeMerge(*this)};
  for (const auto& [path, reason] : outcome.conflicts) event.conflicts.push_back(path);
  event.ignored.insert(event.ignored.end(), sensitive.begin(), sensitive.end());
  std::ranges::sort(event.ignored);
  return event;
}

std::string describeCatchUp(const events::DraftCaughtUp& done) {
  if (done.files.empty() && done.conflicts.empty())
    return "The draft is up to date with the workspace.";
  std::string text = "The draft has caught up with the workspace.";
  if (!done.files.empty()) text += fmt::format(" Changed in it: {}.", listBriefly(done.files));
  if (!done.conflicts.empty())
    text += fmt::format(" To resolve before merging: {}.", listReasons(done.reasons));
  return text;
}

std::string noteOfCatchUp(const events::DraftCaughtUp& done) {
  return fmt::format(
      "[The user's own changes were brought into your files. {} Read a changed file "
      "again before you edit it.]",
      done.message);
}

}  // namespace lockstep::session
