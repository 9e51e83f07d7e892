#pragma once

#include <deque>
#include <map>
#include <string>

#include "workspace/documents/documents.hpp"

namespace lockstep::workspace {

/// Puts a save back in its place among the changes. An editor that writes in the background reports
/// the save after whatever was typed meanwhile, and names no version, so those keystrokes would
/// pass for saved, and the file for one that something else has rewritten.
class SaveOrder {
 public:
  explicit SaveOrder(Documents& documents) : documents_(documents) {}

  void beforeChange(const std::string& uri);
  /// In place of `Documents::saved`.
  void saved(const std::string& uri);
  void forget(const std::string& uri) { earlier_.erase(uri); }

 private:
  Documents& documents_;
  /// By URI: the last few texts since it was last wholly saved, newest first.
  std::map<std::string, std::deque<Text>> earlier_;
};

}  // namespace lockstep::workspace
