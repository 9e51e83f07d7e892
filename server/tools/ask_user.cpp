#include "server/call/tool.hpp"

namespace lockstep::tools {
namespace {

constexpr const char* askUserDescription =
    "Ask the user one question, and wait for the answer. Use it only for a choice that is theirs "
    "to make and that changes what you do: not for permission, nor for what you can find out.";

constexpr std::string_view askUserSchema = R"({
  "type": "object",
  "properties": {
    "question": {"type": "string"},
    "options": {"type": "array", "items": {"type": "string"},
                "description": "Short answers to pick from, the best first. They can write another."}
  },
  "required": ["question"]
})";

struct AskArguments {
  std::string question;
  std::vector<std::string> options;

  void fields(auto& f) {
    f("question", question);
    f("options", options);
  }
};

class Asking final : public call::Action {
 public:
  explicit Asking(const call::Call& call) : call_(call) { intent.title = "Ask you a question"; }

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    const auto arguments = events::decode<AskArguments>(call_.arguments);
    const events::QuestionAsked asked{
        .callId = call_.id, .question = arguments.question, .options = arguments.options};
    const events::QuestionResolved resolved = co_await call_.session.askUser(asked, call_.stop);

    std::string told =
        "The user skipped the question. Choose for yourself, and say what you chose.";
    if (resolved.answer) told = "The user answered: " + *resolved.answer;
    if (resolved.outcome == events::QuestionOutcome::prompted)
      told = "The user replied in the message that follows.";
    Json fields{{"answer", resolved.answer}};
    if (!resolved.answer) fields.set("note", told);
    co_return call::Result(std::move(fields), {{.text = std::move(told)}});
  }

 private:
  const call::Call& call_;
};

class AskUser final : public call::Tool {
 public:
  const call::ToolSpec& spec() const override { return spec_; }

  events::CallWording describe(const Json& /*arguments*/) const override {
    return {events::CallKind::other, "Ask you a question"};
  }

  Task<bool> canWork(const call::SessionContext& session, view::View& /*view*/) const override {
    co_return session.canAskUser();
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    co_return std::make_unique<Asking>(call);
  }

 private:
  // Not `readOnly`, so that the user gets one question at a time.
  call::ToolSpec spec_{"ask_user", askUserDescription, Json::parse(askUserSchema)};
};

}  // namespace

std::shared_ptr<call::Tool> askUserTool() { return std::make_shared<AskUser>(); }

}  // namespace lockstep::tools
