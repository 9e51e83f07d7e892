#include <algorithm>
#include <cstdint>
// dtl 1.20 has a member that g++ 15 rejects though nothing calls it.
#if __GNUC__ >= 15
#pragma GCC diagnostic ignored "-Wtemplate-body"
#endif
#include <dtl/dtl.hpp>
#include <unordered_map>

#include "workspace/text/diff.hpp"

namespace lockstep::workspace {
namespace {

/// Equal lines get equal numbers.
using LineId = uint32_t;
using LineIds = std::vector<LineId>;

/// A line that both sides keep: its index in each.
struct CommonLine {
  size_t before = 0;
  size_t after = 0;
};

/// dtl cannot be interrupted, so once the budget is spent this calls all lines equal. That ends its
/// search at once, and the answer is thrown away.
struct MeteredEquality {
  int64_t* budget = nullptr;

  bool impl(LineId left, LineId right) const { return --*budget < 0 || left == right; }
};

/// Finds common lines in sequences from which the lines that only one side has are already gone.
class Aligner {
 public:
  Aligner(LineIds before, LineIds after, size_t distinct)
      : before_(std::move(before)), after_(std::move(after)), distinct_(distinct) {}

  std::vector<CommonLine> align() && {
    const LineChange whole{{0, before_.size()}, {0, after_.size()}};
    refill();
    if (alignExactly(whole)) return std::move(common_);

    refill();
    CommonLine next;
    for (const CommonLine& anchor : uniqueAnchors()) {
      alignGap(next, anchor);
      common_.push_back(anchor);
      next = {anchor.before + 1, anchor.after + 1};
    }
    alignGap(next, {before_.size(), after_.size()});
    return std::move(common_);
  }

 private:
  void refill() {
    constexpr int64_t comparisons = 1'000'000;
    budget_ = comparisons + static_cast<int64_t>(before_.size() + after_.size());
  }

  void alignGap(CommonLine from, CommonLine to) {
    while (from.before < to.before && from.after < to.after &&
           before_[from.before] == after_[from.after]) {
      common_.push_back(from);
      from = {from.before + 1, from.after + 1};
    }
    alignExactly({{from.before, to.before - from.before}, {from.after, to.after - from.after}});
  }

  bool alignExactly(const LineChange& part) {
    if (part.before.count == 0 || part.after.count == 0) return true;
    if (budget_ < 0) return false;
    const auto slice = [](const LineIds& ids, LineSpan span) {
      const std::span<const LineId> view = std::span(ids).subspan(span.start, span.count);
      return LineIds(view.begin(), view.end());
    };
    dtl::Diff<LineId, LineIds, MeteredEquality> diff(
        slice(before_, part.before), slice(after_, part.after), MeteredEquality{&budget_});
    diff.compose();
    if (budget_ < 0) return false;
    CommonLine at{part.before.start, part.after.start};
    for (const auto& [id, step] : diff.getSes().getSequence()) {
      if (step.type == dtl::SES_COMMON) common_.push_back(at);
      if (step.type != dtl::SES_ADD) ++at.before;
      if (step.type != dtl::SES_DELETE) ++at.after;
    }
    return true;
  }

  /// The longest run, in order on both sides, of lines that occur once on each.
  std::vector<CommonLine> uniqueAnchors() const {
    std::vector<size_t> uses(distinct_);
    std::vector<size_t> placeAfter(distinct_);
    for (const LineId id : before_) ++uses[id];
    for (size_t index = 0; index < after_.size(); ++index) {
      ++uses[after_[index]];
      placeAfter[after_[index]] = index;
    }
    const auto afterOf = [&](size_t index) { return placeAfter[before_[index]]; };
    // tails[n] is the line that ends the best run of n + 1 so far.
    std::vector<size_t> tails;
    std::vector<size_t> previous(before_.size());
    for (size_t index = 0; index < before_.size(); ++index) {
      if (uses[before_[index]] != 2) continue;
      const auto tail = std::partition_point(
          tails.begin(), tails.end(), [&](size_t end) { return afterOf(end) < afterOf(index); });
      if (tail != tails.begin()) previous[index] = *(tail - 1);
      if (tail == tails.end()) {
        tails.push_back(index);
      } else {
        *tail = index;
      }
    }
    std::vector<CommonLine> anchors(tails.size());
    size_t index = tails.empty() ? 0 : tails.back();
    for (auto anchor = anchors.rbegin(); anchor != anchors.rend(); ++anchor) {
      *anchor = {index, afterOf(index)};
      index = previous[index];
    }
    return anchors;
  }

  LineIds before_;
  LineIds after_;
  size_t distinct_;
  int64_t budget_ = 0;
  std::vector<CommonLine> common_;
};

std::vector<CommonLine> commonLines(const Lines& before, const Lines& after,
                                    const LineChange& middle) {
  if (middle.before.count == 0 || middle.after.count == 0) return {};
  std::unordered_map<std::string_view, LineId> ids;
  ids.reserve(middle.before.count);
  LineIds allBefore;
  for (size_t line = middle.before.start; line < middle.before.end(); ++line) {
    allBefore.push_back(ids.emplace(before[line], static_cast<LineId>(ids.size())).first->second);
  }

  std::vector<bool> shared(ids.size());
  LineIds afterIds;
  std::vector<size_t> afterLines;
  for (size_t line = middle.after.start; line < middle.after.end(); ++line) {
    const auto known = ids.find(after[line]);
    if (known == ids.end()) continue;
    shared[known->second] = true;
    afterIds.push_back(known->second);
    afterLines.push_back(line);
  }
  LineIds beforeIds;
  std::vector<size_t> beforeLines;
  for (size_t index = 0; index < allBefore.size(); ++index) {
    if (!shared[allBefore[index]]) continue;
    beforeIds.push_back(allBefore[index]);
    beforeLines.push_back(middle.before.start + index);
  }

  std::vector<CommonLine> common =
      Aligner(std::move(beforeIds), std::move(afterIds), ids.size()).align();
  for (CommonLine& line : common) line = {beforeLines[line.before], afterLines[line.after]};
  return common;
}

}  // namespace

std::vector<LineChange> diffLines(const Lines& before, const Lines& after) {
  const size_t shorter = std::min(before.size(), after.size());
  size_t head = 0;
  while (head < shorter && before[head] == after[head]) ++head;
  size_t tail = 0;
  while (head + tail < shorter &&
         before[before.size() - 1 - tail] == after[after.size() - 1 - tail]) {
    ++tail;
  }
  const LineChange middle{{head, before.size() - head - tail}, {head, after.size() - head - tail}};
  std::vector<CommonLine> common = commonLines(before, after, middle);
  common.push_back({middle.before.end(), middle.after.end()});

  std::vector<LineChange> changes;
  CommonLine next{head, head};
  for (const CommonLine& line : common) {
    if (line.before > next.before || line.after > next.after) {
      changes.push_back(
          {{next.before, line.before - next.before}, {next.after, line.after - next.after}});
    }
    next = {line.before + 1, line.after + 1};
  }
  return changes;
}

}  // namespace lockstep::workspace
