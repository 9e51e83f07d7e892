#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "workspace/disk/content.hpp"
#include "workspace/patch/file_patch.hpp"
#include "workspace/patch/mismatch.hpp"
#include "workspace/patch/splicer.hpp"
#include "workspace/text/unicode.hpp"

namespace lockstep::workspace {
namespace {

/// Occurrences that overlap count only if `step` is shorter than the text.
std::vector<std::string_view> occurrences(std::string_view view, std::string_view text, size_t step,
                                          size_t most) {
  std::vector<std::string_view> parts;
  for (std::string_view rest = view; !rest.empty() && parts.size() < most;) {
    // Unlike find(), memmem() stays linear on repetitive text.
    const void* found = ::memmem(rest.data(), rest.size(), text.data(), text.size());
    if (found == nullptr) break;
    parts.emplace_back(static_cast<const char*>(found), text.size());
    rest.remove_prefix(static_cast<size_t>(parts.back().data() - rest.data()) + step);
  }
  return parts.empty() ? findEquivalents(view, text) : parts;
}

std::vector<size_t> linesOfParts(std::string_view view,
                                 const std::vector<std::string_view>& parts) {
  std::vector<size_t> lines;
  size_t line = 0;
  const char* counted = view.data();
  for (const std::string_view part : parts) {
    line += static_cast<size_t>(std::count(counted, part.data(), '\n'));
    counted = part.data();
    lines.push_back(line);
  }
  return lines;
}

std::string applyReplacement(std::string_view bytes, const Replacement& replacement,
                             std::string_view what) {
  constexpr size_t mostCandidates = 1000;
  const std::string oldText = asView(replacement.oldText);
  // A BOM in the new text is the file's own only if the old text quoted it too.
  const std::string newText = replacement.oldText.starts_with(utf8Bom)
                                  ? asView(replacement.newText)
                                  : withEndings(replacement.newText, "\n");
  if (oldText.empty()) {
    if (withoutBom(bytes).empty()) return applyWhole(bytes, newText);
    throw Failure(Fault::invalidArguments,
                  fmt::format("{} has an empty `old`. To insert, quote a neighbouring line in both "
                              "`old` and `new`; to replace the whole file, use `content`.",
                              what));
  }
  const bool replaced = oldText.find(replacementCharacter) != std::string::npos;
  Splicer splicer(bytes, replaced ? StrayBytes::replaced : StrayBytes::latin1);
  const std::string_view view = splicer.view();
  const std::vector<std::string_view> parts =
      replacement.all ? occurrences(view, oldText, oldText.size(), view.size())
                      : occurrences(view, oldText, 1, mostCandidates);
  if (parts.empty()) throwNoMatch(what, splitLines(view), splitLines(oldText));
  if (parts.size() > 1 && !replacement.all) {
    throwAmbiguous(what, splitLines(view), linesOfParts(view, parts), splitLines(oldText).size(),
                   "Add surrounding lines to `old` until it is unique, or set `all`.");
  }
  if (parts.size() * (newText.size() - std::min(newText.size(), oldText.size())) > maxFileBytes) {
    throw Failure(Fault::tooLarge, fmt::format("{} would make the file larger than {} MiB.", what,
                                               maxFileBytes >> 20));
  }
  for (const std::string_view part : parts) {
    splicer.replace(static_cast<size_t>(part.data() - view.data()), part.size(),
                    part == oldText ? newText : respelled(newText, oldText, part));
  }
  return splicer.finish();
}

}  // namespace

std::string applyReplacements(std::string bytes, const std::vector<Replacement>& replacements,
                              std::string_view name) {
  for (size_t index = 0; index < replacements.size(); ++index) {
    bytes =
        applyReplacement(bytes, replacements[index], fmt::format("Edit {} of {}", index + 1, name));
  }
  return bytes;
}

}  // namespace lockstep::workspace
