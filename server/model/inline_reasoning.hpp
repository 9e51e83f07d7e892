#pragma once

#include <string>
#include <string_view>

namespace lockstep::model {

/// Separates the `<think>…</think>` that some models start their text with from the answer, as the
/// text arrives. Such a tag anywhere else is part of the answer.
class InlineReasoning {
 public:
  /// Appends to `text` and `reasoning`, holding back what may be the start of a tag.
  void feed(std::string_view piece, std::string& text, std::string& reasoning);
  /// Appends what was held back.
  void finish(std::string& text, std::string& reasoning);

  /// Some chat templates write the opening tag themselves, so only the closing one arrives. That
  /// shows once the text is whole.
  static void splitAtLoneClosingTag(std::string& text, std::string& reasoning);

 private:
  enum class Place { start, reasoning, afterReasoning, answer };

  void lookForOpeningTag();

  Place place_ = Place::start;
  std::string_view closingTag_;
  std::string held_;
};

}  // namespace lockstep::model
