#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/subscriber.hpp"
#include "server/config/paths.hpp"
#include "server/editor/editor.hpp"
#include "server/events/approvals.hpp"
#include "server/journal/catalog.hpp"
#include "server/review/messages.hpp"
#include "server/session/requests.hpp"
#include "workspace/documents/documents.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::api {

using journal::listSessions;
using journal::Summary;
using session::Options;
using session::Prompt;

/// The notice that such a draft begins with. It takes its mode from the session that started it.
inline constexpr std::string_view draftInPlanMode =
    "This draft is in plan mode, so it changes nothing. To let it edit, change its mode and prompt "
    "it again.";

/// The parameters must outlive the task.
using Method = std::function<Task<Json>(const JsonReader& params, std::stop_token stop)>;

/// One workspace and its sessions: all that a front end may use of the server. Several may share
/// it. What takes a session's id throws `notFound` unless that session is open: held
/// here, or attached from another process that holds it.
class Host {
 public:
  Host(config::Paths paths, config::Settings settings, const std::vector<Path>& roots,
       session::HeldDraft draft = {});
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  /// The protocol's requests (`session/*`, `tool/*` and the like), for the front ends that speak
  /// it.
  const std::map<std::string, Method>& methods() const;

  const config::Settings& settings() const;
  const workspace::Roots& roots() const;
  /// The first root. Throws `notFound` if the editor has opened no folder.
  const Path& root() const;
  void setRoots(const std::vector<Path>& roots);
  /// Takes out the providers' keys.
  void redact(Json& value) const;
  /// Until this has ended, `redact` may not know the values in the workspace's hidden files.
  Task<> learnSecrets(std::stop_token stop);
  /// Throws, with the cause and the fix, unless the model can be used.
  void requireModel(const std::optional<std::string>& model);

  /// The result of `setup/next`.
  Task<Json> setUpModel(const JsonReader& params, std::stop_token stop);

  /// For an editor's front end to report buffers to.
  workspace::Documents& documents();
  /// It must stay valid until `shutdown` has ended.
  void setEditor(editor::Editor* editor);
  /// The result of `document/digest`.
  Task<Json> describeFile(Path path, std::stop_token stop);

  /// Follows a session from the event after `afterSeq`. The subscriber must outlive the result.
  [[nodiscard]] Subscription subscribe(const std::string& sessionId, int64_t afterSeq,
                                       Subscriber& subscriber);
  /// Follows each session from the moment that it is opened here, until `shutdown` has ended.
  void subscribeToAll(Subscriber& subscriber);
  /// For a front end that follows no session: what the user must know of a write, such as that a
  /// crash cut it short. A note may come twice.
  void takeWriteNotes(std::function<void(const std::string& message)> hear);

  /// Returns the new session's id.
  Task<std::string> create(Options options);
  /// Attaches to it if another process holds it. `configure`, `respond` and `answer` then return
  /// before that has answered: refused options fail the next prompt, and a late answer is dropped.
  Task<> open(std::string sessionId);
  Task<> close(std::string sessionId);
  bool isOpen(const std::string& sessionId) const;
  /// Whether another process holds it, so that its turns use that one's settings and keys.
  bool isAttached(const std::string& sessionId) const;
  /// Whether it is open and has a turn that is running or waiting to.
  bool isBusy(const std::string& sessionId) const;
  /// Whether closing it here would end a background command.
  bool runsCommands(const std::string& sessionId) const;
  config::Mode mode(const std::string& sessionId) const;
  /// Without the title. Its `model` is unset while that is the settings'.
  Options options(const std::string& sessionId) const;
  int64_t lastSeq(const std::string& sessionId) const;

  void configure(const std::string& sessionId, const Options& options);
  /// Waits until an attached session's holder has taken those options, and throws if it refused.
  Task<> configured(std::string sessionId);
  /// `servers` has the shape of the setting `mcpServers`. They last until the session closes.
  /// An attached session keeps to its holder's.
  void addMcpServers(const std::string& sessionId, const Json& servers);
  /// Starts a turn, or steers the running one. Returns its id at once.
  Task<std::string> prompt(std::string sessionId, Prompt prompt);
  /// Does nothing if the session is not open.
  Task<> cancel(std::string sessionId);
  /// Also throws `notFound` if the question is no longer open.
  void respond(const std::string& sessionId, const std::string& approvalId,
               events::Consent consent);
  /// For a `question.asked`. With no answer it is skipped. Throws as `respond` does.
  void answer(const std::string& sessionId, const std::string& questionId,
              std::optional<std::string> answer);

  /// Has the session's marks shown after it has closed, and after a restart.
  void rememberMarks(const std::string& sessionId);
  /// Whether `marks/list` covers a session that need not be open here.
  void showMarks(const std::string& sessionId, bool shown);

  /// Without the sessions of `session/rewrite`.
  Task<std::vector<Summary>> list();
  /// Only its drafts, at far less cost.
  Task<std::vector<Summary>> listDrafts();
  /// As `list` gives it. Empty if there is no such session.
  Summary summaryOf(const std::string& sessionId) const;
  std::string titleOf(const std::string& sessionId) const { return summaryOf(sessionId).title; }
  /// The templates that the user can send as `/name`, each as `{name, description}`.
  Task<Json> promptTemplates();
  /// A version of a file, or a large string of an event. Throws `notFound`.
  Task<std::string> readBlob(std::string digest);
  /// The event with its large strings read back in.
  Task<events::Event> restore(std::string sessionId, events::Event event) const;
  /// Checks a log as `lockstep audit verify` does: `{length, head, message, damage?}`.
  Task<Json> verify(std::string sessionId);
  /// A private place for a file that an editor is to show. It is removed with the session.
  Path shownFile(const std::string& sessionId, const std::string& name) const;

  /// For a draft's own process. With options, the session is a new one.
  Task<> openHeldDraft(std::optional<Options> options);
  /// Ends once no window is attached to it.
  Task<> untilDraftIsLeft(std::stop_token stop);

  Task<> closeAll();
  /// Also ends the workspace's services. Await it before destroying this.
  Task<> shutdown();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::api
