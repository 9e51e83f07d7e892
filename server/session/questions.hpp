#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>

#include "base/async/sync.hpp"
#include "server/events/questions.hpp"

namespace lockstep::session {

class Recorder;

/// A session's open questions to the user. Approvals are kept by the `Recorder` itself.
class Questions {
 public:
  explicit Questions(Recorder& recorder) : recorder_(recorder) {}

  /// See `SessionContext::askUser`.
  Task<events::QuestionResolved> ask(events::QuestionAsked question, std::stop_token stop);
  /// A blank or missing answer skips the question. Throws `notFound` if it is no longer open.
  void respond(const std::string& questionId, std::optional<std::string> answer);
  /// The user has sent a prompt, which stands as the reply to the model's own questions. It is
  /// never passed to another source.
  void resolveByPrompt();
  bool anyOpen() const { return !open_.empty(); }

 private:
  struct Open {
    bool fromModel = false;
    async::Deferred<events::QuestionResolved>* resolution = nullptr;
  };

  void resolve(const events::QuestionResolved& resolution);

  Recorder& recorder_;
  std::map<std::string, Open> open_;
};

}  // namespace lockstep::session
