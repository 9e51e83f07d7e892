#pragma once

#include "server/events/event.hpp"

namespace lockstep::events {

/// A request for information from the user. Unlike an approval, its answer allows the agent
/// nothing.
struct QuestionAsked {
  static constexpr std::string_view type = "question.asked";
  static constexpr size_t longestQuestion = 4000;
  static constexpr size_t mostOptions = 12;
  static constexpr size_t longestOption = 200;
  /// The `source` of Lockstep's own questions, which are about a machine and not about the work.
  static constexpr std::string_view ownSource = "Lockstep";

  std::string questionId;
  std::string callId;
  std::string question;
  /// Suggested answers. The user may write another.
  std::vector<std::string> options;
  /// Who asks, if it is not the model. Front ends name it.
  std::string source;

  /// The question, and who asks it.
  std::string text() const { return source.empty() ? question : source + " asks: " + question; }

  void fields(auto& f) {
    f("questionId", questionId);
    f("callId", callId);
    f("question", question);
    f("options", options);
    f.unlessEmpty("source", source);
  }
};

enum class QuestionOutcome { answered, skipped, prompted, cancelled };
inline const Names& namesOf(QuestionOutcome /*type*/) {
  static const Names names = {"answered", "skipped", "prompted", "cancelled"};
  return names;
}

struct QuestionResolved {
  static constexpr std::string_view type = "question.resolved";
  static constexpr size_t longestAnswer = size_t{64} << 10;

  std::string questionId;
  /// `prompted` means that the user replied to the model with a prompt.
  QuestionOutcome outcome = QuestionOutcome::cancelled;
  std::optional<std::string> answer;

  void fields(auto& f) {
    f("questionId", questionId);
    f("outcome", outcome);
    f("answer", answer);
  }
};

}  // namespace lockstep::events
