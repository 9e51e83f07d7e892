#include "server/api/methods.hpp"

#include "protocol/lsp_types.hpp"
#include "server/call/call_by_name.hpp"
#include "server/editor/language_servers.hpp"

namespace lockstep::api {
namespace {

using SessionPtr = std::shared_ptr<session::Session>;

const std::string& sessionIdIn(const JsonReader& params) { return params["sessionId"].text(); }

call::Consent decodeConsent(const JsonReader& params) {
  call::Consent consent{.answer = events::requireNamed<call::Answer>(params["decision"]),
                        .reason = params["reason"].optionalText().value_or("")};
  if (params["hunks"].present()) consent.hunks = params["hunks"].optionalTexts();
  return consent;
}

/// Each member is one method. It decodes all of its parameters before it acts on any.
struct Methods {
  session::Sessions& sessions;
  const JsonReader& params;
  std::stop_token stop;

  Task<SessionPtr> named() const { return sessions.get(sessionIdIn(params)); }

  Task<Json> create() const {
    const SessionPtr created = co_await sessions.create(decodeOptions(params));
    co_return Json::object().set("sessionId", created->id());
  }

  Task<Json> list() const {
    const std::vector<journal::Summary> summaries = co_await sessions.list();
    Json listed = Json::array();
    for (const journal::Summary& one : summaries) {
      const SessionPtr open = sessions.find(one.sessionId);
      Json item{{"sessionId", one.sessionId},
                {"title", one.title},
                {"updatedAt", one.updatedAt},
                {"state", open ? open->state() : "idle"}};
      if (one.isRewrite) item.set("kind", "rewrite");
      if (one.isSubagent) item.set("kind", "subagent");
      if (!one.parentId.empty()) item.set("parentId", one.parentId);
      if (!one.forkOf.empty()) item.set("forkOf", one.forkOf);
      if (one.draft) item.set("draft", events::encode(*one.draft));
      listed.push(std::move(item));
    }
    co_return Json::object().set("sessions", std::move(listed));
  }

  Task<Json> load() const {
    const int64_t afterSeq = params["afterSeq"].optionalInteger(0).value_or(0);
    const std::optional<int64_t> limit = params["limit"].optionalInteger(0);
    if (!params["readOnly"].booleanOr(false)) co_await sessions.open(sessionIdIn(params));
    session::EventPage page = co_await sessions.read(sessionIdIn(params), afterSeq, limit);
    Json result{{"events", Json::array()}, {"more", page.more}};
    for (auto& [logged, derived] : page.events) {
      Json item{{"event", std::move(logged.event).toJson()},
                {"hash", std::move(logged.entry.hash)}};
      if (!derived.isNull()) item.set("derived", std::move(derived));
      result.edit("events").push(std::move(item));
    }
    if (page.damage) result.set("damage", describeDamage(*page.damage));
    co_return result;
  }

  Task<Json> fork() const {
    const SessionPtr copy =
        co_await sessions.fork(sessionIdIn(params), params["afterSeq"].optionalInteger(1));
    co_return Json::object().set("sessionId", copy->id());
  }

  Task<Json> close() const {
    co_await sessions.close(sessionIdIn(params));
    co_return nullptr;
  }

  Task<Json> remove() const {
    co_await sessions.remove(sessionIdIn(params));
    co_return nullptr;
  }

  /// The last step of `draft/discard`, for the process that has the log.
  Task<Json> logDiscard() const {
    const SessionPtr target = co_await named();
    session::Recorder& recorder = target->recorder();
    if (recorder.log().lastSeqOf(events::DraftDiscarded::type) > 0) co_return nullptr;
    recorder.record(events::DraftDiscarded());
    co_await recorder.sync();
    co_return nullptr;
  }

  Task<Json> configure() const {
    const Options options = decodeOptions(params);
    const SessionPtr target = co_await named();
    target->configure(options);
    co_await target->recorder().broadcast().resumed();
    co_return nullptr;
  }

  Task<Json> prompt() const {
    Prompt decoded = decodePrompt(params);
    const SessionPtr target = co_await named();
    const std::string turnId = co_await target->prompt(std::move(decoded));
    co_return Json::object().set("turnId", turnId);
  }

  Task<Json> cancel() const {
    const SessionPtr target = co_await named();
    co_await target->cancel();
    co_return nullptr;
  }

  Task<Json> compact() const {
    const SessionPtr target = co_await named();
    co_await target->compact(stop);
    co_return nullptr;
  }

  Task<Json> diff() const {
    const auto decoded = review::DiffParams::decode(params);
    const SessionPtr target = co_await named();
    const review::DiffResult result = co_await target->diff(decoded);
    co_return result.toJson();
  }

  Task<Json> undo() const {
    const auto decoded = review::UndoParams::decode(params);
    const SessionPtr target = co_await named();
    const review::UndoResult result = co_await target->undo(decoded, stop);
    co_return result.toJson();
  }

  Task<Json> redo() const {
    const auto decoded = review::RedoParams::decode(params);
    const SessionPtr target = co_await named();
    const review::UndoResult result = co_await target->redo(decoded, stop);
    co_return result.toJson();
  }

  Task<Json> keep() const {
    const auto decoded = review::KeepParams::decode(params);
    const SessionPtr target = co_await named();
    co_await target->keep(decoded);
    co_return nullptr;
  }

  Task<Json> evidence() const {
    const SessionPtr target = co_await named();
    const review::EvidenceResult result = co_await target->evidence();
    co_return result.toJson();
  }

  Task<Json> readBlob() const {
    const review::BlobResult result =
        co_await sessions.readBlob(review::BlobParams::decode(params));
    co_return result.toJson();
  }

  Task<Json> respond() const {
    const std::string& approvalId = params["approvalId"].text();
    call::Consent consent = decodeConsent(params);
    const SessionPtr target = co_await named();
    if (session::Elsewhere* writer = target->writer()) {
      co_await writer->respond(approvalId, std::move(consent));
    } else {
      target->recorder().respond(approvalId, std::move(consent));
    }
    co_return nullptr;
  }

  Task<Json> answer() const {
    const std::string& questionId = params["questionId"].text();
    std::optional<std::string> given = params["answer"].optionalText();
    const SessionPtr target = co_await named();
    if (session::Elsewhere* writer = target->writer()) {
      co_await writer->answer(questionId, std::move(given));
    } else {
      target->recorder().questions().respond(questionId, std::move(given));
    }
    co_return nullptr;
  }

  Task<Json> listTools() const {
    sessions.project().refreshSettings();
    const call::Toolset toolset = co_await sessions.project().tools(nullptr, stop);
    const auto* languageServers =
        editor::LanguageServers::of(sessions.project().view().files.buffers.editor,
                                    editor::LanguageServers::Question::definition);
    Json listed = Json::array();
    for (const auto& tool : toolset) {
      const call::ToolSpec& spec = tool->spec();
      if (call::isLanguageTool(spec.name) && languageServers == nullptr) continue;
      listed.push({{"name", spec.name},
                   {"description", spec.description},
                   {"inputSchema", spec.inputSchema}});
    }
    co_return Json::object().set("tools", std::move(listed));
  }

  Task<Json> listPrompts() const {
    sessions.project().refreshSettings();
    Json listed = co_await listPromptTemplates(sessions.project());
    co_return Json::object().set("prompts", std::move(listed));
  }

  Task<Json> complete() const {
    sessions.project().refreshSettings();
    return sessions.project().completer().complete(params, stop);
  }

  Task<Json> callTool() const {
    const std::string& name = params["name"].text();
    Json arguments = params["arguments"].present() ? params["arguments"].json() : Json::object();
    const SessionPtr target = co_await named();
    co_return co_await target->callTool(name, std::move(arguments), stop);
  }

  Task<Json> sandboxStatus() const {
    sessions.project().refreshSettings();
    const commands::Status status = co_await sessions.project().view().commands.status();
    co_return events::encode(status.report());
  }

  Task<Json> listTargets() const {
    sessions.project().refreshSettings();
    Json listed = Json::array();
    for (const auto& [name, target] : sessions.project().settings().values["targets"].members())
      listed.push({{"name", name}, {"kind", target.contains("via") ? "via" : "kubernetes"}});
    co_return Json::object().set("targets", std::move(listed));
  }

  Task<Json> listModels() const {
    sessions.project().refreshSettings();
    const model::Models::Listing listing = co_await sessions.project().models().list(stop);
    Json models = Json::array();
    for (const std::string& name : listing.names) models.push(Json::object().set("id", name));
    Json result{{"models", std::move(models)}};
    if (!listing.errors.empty()) result.set("errors", listing.errors);
    co_return result;
  }
};

using Member = Task<Json> (Methods::*)() const;

Task<Json> invokeMethod(Methods request, Member member) { co_return co_await (request.*member)(); }

}  // namespace

Options decodeOptions(const JsonReader& params) {
  Options options{.model = params["model"].optionalText(), .title = params["title"].optionalText()};
  if (params["mode"].present()) {
    options.mode = events::requireNamed<config::Mode>(params["mode"]);
  }
  if (params["effort"].present())
    options.effort = events::requireNamed<config::Effort>(params["effort"]);
  options.draft = params["draft"].booleanOr(false);
  options.target = params["target"].optionalText();
  return options;
}

Json encodeOptions(const Options& options) {
  Json params{{"model", options.model}, {"title", options.title}};
  params.setIfPresent("target", options.target);
  if (options.mode) params.set("mode", events::nameOf(*options.mode));
  if (options.effort) params.set("effort", events::nameOf(*options.effort));
  return params;
}

Prompt decodePrompt(const JsonReader& params) {
  Prompt prompt{.text = params["text"].text(), .mentions = params["mentions"].booleanOr(false)};
  for (const JsonReader& item : params["context"].optionalItems()) {
    Prompt::Attachment& attachment = prompt.context.emplace_back();
    if (!item["uri"].present() && (item["data"].present() || item["text"].present())) {
      attachment.name = item["name"].optionalText().value_or("");
      attachment.text = item["text"].optionalText();
      // Its `mimeType` is not read: the bytes say what they are.
      attachment.image = item["data"].optionalText();
      continue;
    }
    attachment.uri = item["uri"].text();
    attachment.path = protocol::pathOfUri(attachment.uri);
    if (item["range"].present())
      attachment.range = protocol::decodeRange<workspace::Range>(item["range"]);
  }
  return prompt;
}

Json encodePrompt(Prompt prompt) {
  Json params{{"text", std::move(prompt.text)}, {"mentions", prompt.mentions}};
  for (Prompt::Attachment& one : prompt.context) {
    Json item{{"name", one.name}};
    if (one.text) item.set("text", std::move(*one.text));
    if (one.image) item.set("data", std::move(*one.image));
    if (!one.text && !one.image)
      item.set("uri", one.uri.empty() && one.path ? protocol::uriOfPath(*one.path) : one.uri);
    if (one.range) item.set("range", protocol::encodeRange(*one.range));
    params.edit("context").push(std::move(item));
  }
  return params;
}

Json encodeConsent(const events::Consent& consent) {
  return {{"decision", events::nameOf(consent.answer)},
          {"reason", consent.reason},
          {"hunks", consent.hunks}};
}

Task<Json> listPromptTemplates(session::Project& project) {
  const auto prompts = co_await project.extensions().prompts();
  Json listed = Json::array();
  for (const extensions::PromptSummary& prompt : prompts) {
    listed.push({{"name", prompt.name}, {"description", prompt.description}});
  }
  co_return listed;
}

Json describeDamage(const journal::Damage& damage) {
  return {{"seq", damage.seq}, {"reason", damage.reason}, {"tornTail", damage.tornTail}};
}

std::map<std::string, Method> methodsOf(session::Sessions& sessions) {
  const std::initializer_list<std::pair<const char*, Member>> members = {
      {"session/new", &Methods::create},          {"session/list", &Methods::list},
      {"session/load", &Methods::load},           {"session/fork", &Methods::fork},
      {"session/close", &Methods::close},         {"session/delete", &Methods::remove},
      {"session/configure", &Methods::configure}, {"session/prompt", &Methods::prompt},
      {"session/cancel", &Methods::cancel},       {"session/compact", &Methods::compact},
      {"session/diff", &Methods::diff},           {"session/undo", &Methods::undo},
      {"session/redo", &Methods::redo},           {"session/evidence", &Methods::evidence},
      {"blob/read", &Methods::readBlob},          {"approval/respond", &Methods::respond},
      {"tool/list", &Methods::listTools},         {"prompt/list", &Methods::listPrompts},
      {"tool/call", &Methods::callTool},          {"sandbox/status", &Methods::sandboxStatus},
      {"model/list", &Methods::listModels},       {"question/respond", &Methods::answer},
      {"session/keep", &Methods::keep},           {"context/complete", &Methods::complete},
      {"target/list", &Methods::listTargets},     {"draft/discard", &Methods::logDiscard},
  };
  std::map<std::string, Method> methods;
  for (const auto& [name, member] : members) {
    methods[name] = [&sessions, member = member](const JsonReader& params, std::stop_token stop) {
      return invokeMethod({sessions, params, std::move(stop)}, member);
    };
  }
  return methods;
}

}  // namespace lockstep::api
