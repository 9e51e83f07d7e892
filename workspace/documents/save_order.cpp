#include "workspace/documents/save_order.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "workspace/documents/translation.hpp"
#include "workspace/paths/small_file.hpp"

namespace lockstep::workspace {
namespace {

/// More keystrokes than fit into one write of a file.
constexpr size_t mostEarlierTexts = 32;

/// The earlier text that the file holds, unless it holds the current one.
std::optional<std::string> earlierTextOnDisk(const Document& document,
                                             const std::deque<Text>& earlier) {
  if (earlier.empty() || document.outOfSync) return std::nullopt;
  const std::optional<std::string> disk =
      readSmallFile(document.path, LastLink::follow, maxFileBytes);
  if (!disk) return std::nullopt;
  const auto isOnDisk = [&](const Text& text) {
    return agrees(text.toString(), *disk, FinalNewline::editors);
  };
  if (isOnDisk(document.text)) return std::nullopt;
  const auto written = std::find_if(earlier.begin(), earlier.end(), isOnDisk);
  return written == earlier.end() ? std::nullopt : std::optional(written->toString());
}

}  // namespace

void SaveOrder::beforeChange(const std::string& uri) {
  const Document* document = documents_.findUri(uri);
  if (document == nullptr) return;
  std::deque<Text>& earlier = earlier_[uri];
  earlier.push_front(document->text);
  if (earlier.size() > mostEarlierTexts) earlier.pop_back();
}

void SaveOrder::saved(const std::string& uri) {
  const Document* document = documents_.findUri(uri);
  if (document == nullptr) return;
  std::optional<std::string> written = earlierTextOnDisk(*document, earlier_[uri]);
  if (!written) {
    forget(uri);
    documents_.saved(uri);
    return;
  }
  const std::array back{ContentChange{.text = std::move(*written)}};
  const std::array forward{ContentChange{.text = document->text.toString()}};
  documents_.change(uri, document->version, back);
  documents_.saved(uri);
  documents_.change(uri, document->version, forward);
}

}  // namespace lockstep::workspace
