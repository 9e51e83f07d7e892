#include "server/targets/worker.hpp"

#include <fmt/format.h>

#include <csignal>

#include "base/async/scope.hpp"
#include "base/base64.hpp"
#include "base/digest.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/commands/run_folder.hpp"
#include "server/config/load.hpp"
#include "server/policy/allowance.hpp"
#include "server/policy/decide.hpp"
#include "server/session/session.hpp"
#include "server/targets/ignored_files.hpp"
#include "server/targets/outgoing.hpp"
#include "server/targets/set_up.hpp"
#include "server/targets/untrusted.hpp"
#include "server/targets/wire.hpp"

namespace lockstep::targets {
namespace {

class Worker final : public session::Listener, public std::enable_shared_from_this<Worker> {
 public:
  explicit Worker(protocol::Transport& link) : peer_(link, protocol::Dialect()) {
    const std::initializer_list<std::pair<const char*, Task<Json> (Worker::*)(const JsonReader&)>>
        methods = {{"copy/start", &Worker::start},     {"copy/files", &Worker::write},
                   {"copy/prepare", &Worker::prepare}, {"copy/work", &Worker::work},
                   {"copy/read", &Worker::read},       {"copy/respond", &Worker::respond},
                   {"copy/answer", &Worker::answer}};
    for (const auto& [name, member] : methods) {
      answerOn(peer_, name, [this, member = member](const JsonReader& params, const auto&) {
        return (this->*member)(params);
      });
    }
    peer_.admit = [this](const std::string& method) {
      if (method.starts_with("copy/") && (method == "copy/start") == (session_ != nullptr))
        throw protocol::RpcError(protocol::rpc::invalidRequest, "Send `copy/start` once, first.");
    };
    peer_.onNotification("copy/line", [this](const JsonReader& line) { takeLine(line.json()); });
    peer_.onNotification("copy/record", [this](const JsonReader& line) { record(line.json()); });
    peer_.onNotification("copy/cancel", [this](const JsonReader&) { cancel_.request_stop(); });
    // Going on would leave the two logs different.
    peer_.onProblem = [this](const std::string& /*method*/, const std::string& message) {
      fmt::print(stderr, "{}\n", message);
      peer_.close();
    };
  }

  Task<> run() {
    const async::SignalWatch signals(stopSignals_, [this](int /*signal*/) { peer_.close(); });
    co_await peer_.serve();
    cancel_.request_stop();
    co_await peer_.finish();
    if (session_) {
      recorder().broadcast().leave(this);
      co_await session_->close();
    }
    if (project_) co_await project_->shutdown();
  }

  void add(std::shared_ptr<const session::LoggedEvent> logged) override {
    if (!writing_) return;
    peer_.notify("copy/line", encodeLine(recorder().log(), logged->event, logged->entry.hash));
  }
  void add(events::DeltaKind kind, std::string_view text, const std::string& callId) override {
    // The call's result has the output too.
    if (!writing_ || (kind == events::DeltaKind::output && peer_.congested())) return;
    peer_.notify("copy/delta", events::encode(events::Delta{kind, std::string(text), callId}));
  }
  void add(session::LostTurn /*turn*/) override {}
  void deliver() override {}
  void end() override {}
  bool isGuest() const override { return false; }
  bool answersQuestions() const override { return answersQuestions_; }
  bool congested() const override { return peer_.congested(); }
  Task<> drained(std::stop_token stop) override { return peer_.drained(std::move(stop)); }

 private:
  session::Recorder& recorder() { return session_->recorder(); }

  /// Returns what the user should know of the sandbox here.
  Task<Json> start(const JsonReader& params) {
    config::Paths paths = config::Paths::fromEnvironment();
    const Path folder = workspace::realPath(folder_.emplace(paths.cache()).path());
    const std::string& name = params["name"].text();
    const Path root = folder / "files" / (isPlainPath(name) ? name : "workspace");
    paths.machineState = std::exchange(paths.state, folder / "state");
    // Not the id at home, so that what is granted here does not hold there.
    const std::string& idAtHome = params["sessionId"].text();
    const Path sessionFolder = paths.sessions() / digestOf(idAtHome).substr(0, idAtHome.size());
    makePrivateFolders(root);
    makePrivateFolders(sessionFolder);
    config::Settings settings = config::loadSettings(paths, root, Json());
    settings.requireValid();
    for (const std::string& permission : params["allowances"].optionalTexts())
      policy::allowForRun(settings, paths, root, permission);
    project_.emplace(std::move(paths), std::move(settings), std::vector<Path>(1, root));
    session_ =
        std::make_unique<session::Session>(*project_, project_->view(), sessionFolder,
                                           std::make_unique<journal::Journal>(sessionFolder));
    recorder().broadcast().join(shared_from_this());
    recorder().divert = [this](const journal::Journal::Prepared& prepared) {
      if (!writing_) betweenTurns_.push_back(prepared);
      return !writing_;
    };

    const commands::Status status = co_await project_->view().commands.status();
    if (!status.available) co_return fmt::format("No command can run there. {}", status.reason);
    unasked_ = params["pod"].boolean() && status.gap && status.guarantees.writesConfined &&
               status.guarantees.networkBlocked;
    std::string text = fmt::format("Commands run under {}.", status.backend);
    if (status.gap) text += " " + *status.gap;
    if (unasked_)
      text += " They do not ask for that, since the pod has no secrets and is thrown away.";
    co_return text;
  }

  Task<Json> write(const JsonReader& params) {
    const Path root = project_->root();
    project_->learnSecrets(params["secrets"].optionalTexts());
    co_await async::offload([&] { writeFiles(root, params["files"].json()); });
    co_return nullptr;
  }

  Task<Json> prepare(const JsonReader& params) {
    co_await commitFiles(*project_, peer_.closeToken());
    co_await runSetUpCommands(*project_, params["commands"].optionalTexts(), peer_.closeToken());
    co_await ignored_.noteStart(project_->root());
    if (unasked_) {
      policy::Grants* grants = co_await recorder().grants();
      grants->addForSession({std::string(policy::inThrowawayPod)});
    }
    co_return nullptr;
  }

  void takeLine(const Json& line) { recorder().adopt(prepareFromHome(line), line["hash"].text()); }

  journal::Journal::Prepared prepareFromHome(const Json& line) {
    events::Event event = events::Event::fromJson(line["event"]);
    if (const auto options = event.as<events::SessionConfigured>())
      recorder().takeOptions(*options);
    if (event.is<events::UserMessage>()) {
      // The files here are younger than the prompt, and home's clock is not this machine's.
      const events::Event now{event.seq, events::formatTime(std::chrono::system_clock::now()),
                              event.type, event.turnId};
      project_->view().files.note(recorder(), now);
    }
    return recorder().prepareAsItIs(std::move(event));
  }

  /// What comes too late, home logs itself.
  void record(const Json& line) {
    if (!takingRecords_) return;
    recorder().recordPrepared(prepareFromHome(line));
    if (line["event"]["type"] == events::UserMessage::type) recorder().noteSteering();
  }

  Task<Json> work(const JsonReader& params) {
    using Kind = session::Work::Kind;
    session::Work work{
        static_cast<Kind>(params["kind"].integer(0, static_cast<int>(Kind::compact))),
        params["name"].text(), params["arguments"].json()};
    const std::shared_ptr<void> counted = project_->beginTurn();
    answersQuestions_ = params["questions"].boolean();
    cancel_ = {};
    writing_ = takingRecords_ = true;
    recorder().resumeTurn(params["turnId"].text());
    const ScopeExit giveBack([this] {
      writing_ = takingRecords_ = false;
      recorder().resumeTurn({});
    });
    for (auto& held : std::exchange(betweenTurns_, {})) recorder().recordPrepared(std::move(held));
    const auto perform = [&]() -> Task<Json> {
      const ScopeExit stopTaking([this] { takingRecords_ = false; });
      co_return co_await session_->perform(std::move(work), cancel_.get_token());
    };
    co_return co_await async::finally(perform(), finishWork());
  }

  Task<> finishWork() {
    // This logs the changes of background commands.
    co_await project_->view().review.finishTurn(recorder());
    co_await ignored_.nameNew(recorder());
  }

  Task<Json> read(const JsonReader& params) {
    const Path root = project_->root();
    checkpoints::Store& store = project_->view().review.store();
    Json contents = Json::array();
    const auto readSome = [&] {
      size_t total = 0;
      for (const JsonReader& item : params["wanted"].items()) {
        if (total >= batchBytes) break;
        const auto bytes = contentOf(store, root, item["digest"].text(), item["path"].text());
        const bool fits = bytes && bytes->size() <= largestReturnedFile;
        contents.push(fits ? Json(toBase64(*bytes)) : Json());
        total += fits ? bytes->size() : 0;
      }
    };
    co_await async::offload(readSome);
    co_return contents;
  }

  static std::optional<std::string> contentOf(checkpoints::Store& store, const Path& root,
                                              const std::string& digest, const std::string& path) {
    if (std::optional<std::string> bytes = store.get(digest)) return bytes;
    try {
      const workspace::DiskFile file = workspace::readDisk({root, path, path});
      if (file.content && file.content->digest() == digest) return file.content->bytes();
    } catch (const Failure&) {
      return std::nullopt;
    }
    return std::nullopt;
  }

  Task<Json> respond(const JsonReader& params) {
    call::Consent consent{.answer = events::requireNamed<call::Answer>(params["decision"]),
                          .reason = params["reason"].text()};
    if (params["hunks"].present()) consent.hunks = params["hunks"].optionalTexts();
    recorder().respond(params["approvalId"].text(), std::move(consent));
    co_return nullptr;
  }

  Task<Json> answer(const JsonReader& params) {
    recorder().questions().respond(params["questionId"].text(), params["answer"].optionalText());
    co_return nullptr;
  }

  const std::vector<int> stopSignals_ = {SIGINT, SIGTERM, SIGHUP};
  protocol::Peer peer_;
  std::optional<commands::RunFolder> folder_;
  std::optional<session::Project> project_;
  std::unique_ptr<session::Session> session_;
  IgnoredFiles ignored_;
  bool unasked_ = false;
  bool answersQuestions_ = false;
  /// This side has the log.
  bool writing_ = false;
  bool takingRecords_ = false;
  /// What background commands have had to log while home had the log.
  std::vector<journal::Journal::Prepared> betweenTurns_;
  std::stop_source cancel_;
};

}  // namespace

int runWorker(protocol::Transport& link) {
  const auto worker = std::make_shared<Worker>(link);
  async::run(worker->run());
  return 0;
}

}  // namespace lockstep::targets
