#include "server/api/set_up.hpp"

namespace lockstep::api {
namespace {

Json describeStep(const model::SetUp::Step& step) {
  Json described{{"title", step.title}};
  if (!step.hint.empty()) described.set("hint", step.hint);
  if (!step.suggestion.empty()) described.set("suggestion", step.suggestion);
  if (step.secret) described.set("secret", true);
  for (const auto& [value, label, detail] : step.options)
    described.edit("options").push({{"value", value}, {"label", label}, {"detail", detail}});
  described.setIfPresent("model", step.model);
  return described;
}

std::unique_ptr<model::SetUp> newSetUp(const config::Paths& paths, const config::Settings& settings,
                                       const sandbox::UntrustedFolders& untrusted) {
  if (settings.keyProxy) {
    throw Failure(Fault::unsupported,
                  "With `keyProxy`, this process may hold no key. Run `lockstep login` instead.");
  }
  return std::make_unique<model::SetUp>(paths, settings, untrusted);
}

}  // namespace

Task<Json> SetUpDialogue::next(const config::Paths& paths, const config::Settings& settings,
                               sandbox::UntrustedFolders untrusted, const JsonReader& params,
                               std::stop_token stop) {
  std::optional<std::string> answer = params["answer"].optionalText();
  std::unique_ptr<model::SetUp> setUp =
      answer ? std::move(waiting_) : newSetUp(paths, settings, untrusted);
  if (!setUp)
    throw Failure(Fault::invalidArguments, "No question is open. Start the set-up again.");
  Task<model::SetUp::Step> work = answer ? setUp->answer(*answer, stop) : setUp->start(stop);
  const model::SetUp::Step step = co_await std::move(work);
  waiting_ = std::move(setUp);
  co_return describeStep(step);
}

}  // namespace lockstep::api
