#pragma once

#include <map>
#include <vector>

#include "server/context/file_list.hpp"
#include "server/context/suggestion.hpp"
#include "server/edits/locator.hpp"
#include "workspace/documents/document.hpp"

namespace lockstep::context {

/// Suggests files and folders, never sensitive ones. It blocks, and is for one thread at a time.
class FileSuggestions {
 public:
  explicit FileSuggestions(tree::Watchers& watchers) : watchers_(watchers) {}

  struct Request {
    edits::Locator locator;
    /// These come first, even if they are ignored or have no file yet.
    std::vector<workspace::Document> open;
    std::string query;
    FileList::Ignored ignored = FileList::Ignored::leftOut;
    size_t limit = 0;
  };

  /// In no order, and up to `limit` for each root.
  std::vector<Suggestion> suggest(Request request, const std::stop_token& stop);

 private:
  FileList& listOf(const Path& root, const Request& request);

  tree::Watchers& watchers_;
  std::map<std::pair<Path, FileList::Ignored>, FileList> lists_;
};

}  // namespace lockstep::context
