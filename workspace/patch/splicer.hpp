#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "workspace/text/decoding.hpp"

namespace lockstep::workspace {

/// Shows a file as a model writes it (UTF-8, LF, no BOM), and carries changes made to that view
/// back to the bytes, touching as few as it can. The bytes must outlive it.
class Splicer {
 public:
  explicit Splicer(std::string_view bytes, StrayBytes stray = StrayBytes::replaced);

  std::string_view view() const { return view_; }
  /// Replaces a part of the view that lies after every part replaced so far.
  void replace(size_t offset, size_t length, std::string_view text);
  std::string finish();

 private:
  /// From this place in the view on, up to the next anchor, the view is a copy of the bytes.
  struct Anchor {
    size_t inView = 0;
    size_t inBytes = 0;
  };

  size_t byteOffset(size_t inView) const;
  std::string_view endingNear(size_t offset, bool wholeLines) const;
  void splice(size_t offset, std::string_view removed, std::string_view added);

  std::string_view bytes_;
  std::string view_;
  std::vector<Anchor> anchors_;
  std::string result_;
  size_t copied_ = 0;
};

/// A model's text in the form of the view.
std::string asView(std::string_view text);

}  // namespace lockstep::workspace
