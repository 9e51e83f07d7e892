#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "server/edits/locator.hpp"
#include "server/edits/recent_versions.hpp"
#include "server/edits/writer.hpp"
#include "server/events/messages.hpp"

namespace lockstep::edits {

/// `digest`, `source`, `dirty`, and where they apply `version` and `conflict`.
Json describeState(const workspace::FileState& state);

/// Reads files as the user sees them: from the editor's buffer where that is ahead of the disk.
class Reader {
 public:
  Reader(const Locator& locator, Buffers& buffers, Writer& writer, RecentVersions& versions)
      : locator_(locator), buffers_(buffers), writer_(writer), versions_(versions) {}

  /// Throws what `workspace::readDisk` does.
  Task<workspace::FileState> state(workspace::RootedPath path, std::stop_token stop = {});
  Task<std::vector<workspace::FileState>> states(std::vector<workspace::RootedPath> paths,
                                                 std::stop_token stop = {});
  /// A file or a range of it, for a prompt. Refuses what `read_file` refuses.
  Task<events::Excerpt> excerpt(Path path, std::optional<workspace::Range> range,
                                std::stop_token stop = {});

 private:
  const Locator& locator_;
  Buffers& buffers_;
  Writer& writer_;
  RecentVersions& versions_;
};

}  // namespace lockstep::edits
