#include "server/commands/job.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iterator>

#include "base/async/scope.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "sandbox/notices/overlay_renames.hpp"
#include "server/commands/access.hpp"
#include "server/commands/buffer_edits.hpp"
#include "server/commands/hints.hpp"
#include "server/commands/signals.hpp"
#include "server/drafts/layer.hpp"
#include "server/index/replacement.hpp"
#include "server/review/review.hpp"
#include "server/review/test_script.hpp"

namespace lockstep::commands {
namespace {

/// Between asking a command to end and killing it: time to remove a lock file.
constexpr std::chrono::milliseconds timeoutGrace(500);
constexpr std::chrono::milliseconds cancelGrace(40);
constexpr size_t readBytes = size_t{64} << 10;
constexpr size_t mostListed = 50;

void noteNames(std::vector<std::string>& notes, std::string_view start,
               std::vector<std::string> names) {
  if (const size_t count = names.size(); count > mostListed) {
    names.resize(mostListed);
    names.push_back(fmt::format("and {} more", count - mostListed));
  }
  if (!names.empty()) notes.push_back(fmt::format("{}: {}.", start, join(names, ", ")));
}

bool seesPartOfRepository(const LaunchPlan& plan) {
  const sandbox::Policy& policy = plan.policy;
  return plan.guarantees.writesConfined &&
         std::ranges::any_of(plan.guarded.repositories, [&](const workspace::GitLayout& layout) {
           return !withinAny(layout.workTree, policy.roots) &&
                  !withinAny(layout.workTree, policy.read) &&
                  !withinAny(layout.workTree, policy.write);
         });
}

}  // namespace

Job::Job(Launcher& launcher, call::SessionContext& session, JobSpec spec)
    : launcher_(launcher),
      services_(launcher.services()),
      session_(session),
      spec_(std::move(spec)),
      network_(launcher.hostPortRelays()),
      redacting_(services_.redactor),
      plain_(services_.redactor, session.folder()),
      input_(spec_.terminal) {
  if (!spec_.input && !spec_.terminal) input_.close();
}

Task<> Job::start(const OpenBox& box, std::stop_token stop) {
  const events::Permissions& permissions = spec_.permissions;
  LaunchRequest request;
  request.permissions = permissions;
  request.workspaceWritable = session_.mode() != config::Mode::plan;
  request.unsaved = spec_.handle || permissions.git ? Unsaved::guarded : Unsaved::shown;
  plan_ = co_await launcher_.plan(request, stop);
  if (permissions.git) {
    co_await async::offload([&] { gitGuard_.emplace(plan_.gitFolders, plan_.guarded); });
  }

  const Status status = co_await launcher_.status(stop);
  review::CommandStart record;
  record.callId = spec_.callId;
  record.command = spec_.command;
  record.cwd = spec_.cwd;
  record.background = spec_.handle.has_value();
  record.canWriteGit = !plan_.guarantees.gitProtected;
  record.sendsNotices = plan_.guarantees.fileNotices;
  record.sandbox = {status.backend,
                    {plan_.guarantees},
                    permissions,
                    NetworkWants::of(services_.settings, permissions).hosts};
  record.buffers = std::move(plan_.buffers);
  if (services_.layer != nullptr)
    draftPrepared_ = co_await async::offload([&] { return services_.layer->prepareCommand(); });
  reviewed_ = co_await services_.review.beginCommand(session_, std::move(record), stop);

  // A launch that was cancelled may have got as far as running.
  const auto abandon = [&]() -> Task<> {
    outcome_.clear();
    if (!stop.stop_requested()) launcher_.noteFailedLaunch();
    co_await settle(stop);
  };
  co_await async::onFailure(launch(*box.box, stop), abandon());
  temporary_ = box.box->temporaryFolder();
  if (temporary_.empty()) temporary_ = box.temporary;
}

Task<> Job::launch(sandbox::Box& box, std::stop_token stop) {
  sandbox::Command command;
  command.argv = box.shell();
  command.argv.push_back(runners_.wrap(spec_.command, services_.settings));
  command.environment = std::move(plan_.environment);
  command.cwd = spec_.cwd;
  if (auto observer = services_.review.observerOf(reviewed_)) {
    command.observer = writes_ =
        std::make_shared<WriteAttempts>(plan_.policy, services_.paths.home, std::move(observer));
  }
  if (command.observer && !plan_.copies.empty()) {
    command.observer = std::make_shared<sandbox::OverlayRenames>(plan_.policy.overlays,
                                                                 std::move(command.observer));
  }
  if (command.observer && services_.layer != nullptr)
    command.observer = services_.layer->observer(std::move(command.observer));
  command.pipeInput = input_.open();
  command.terminal = spec_.terminal;
  const NetworkGrant::Observer logDecision = [this](const std::string& host, int port,
                                                    bool allowed) {
    session_.record(events::NetworkDecided{spec_.callId, host, port, allowed});
  };
  const NetworkWants wants = launcher_.relayed(spec_.permissions);
  if (!wants.empty()) co_await box.prepareNetwork(plan_.policy, command, stop);
  co_await network_.open(box, wants, command.environment, logDecision, stop);
  limits_.emplace(launcher_.limits(), box, command);
  process_ = co_await box.launch(plan_.policy, std::move(command), std::move(stop));
  if (services_.layer != nullptr) drafts::Layer::releaseMemory();
}

Task<> Job::finish(std::stop_token stop) {
  const ScopeExit wakeWaiters([this] {
    finished_ = true;
    changed_.notify();
  });
  std::stop_source exited;
  async::TaskGroup watchers;
  watchers.spawn(pumpOutput(exited.get_token()));
  if (input_.open()) watchers.spawn(feedInput(exited.get_token()));
  if (!plan_.masks.empty()) watchers.spawn(watchMasks(exited.get_token()));
  try {
    co_await awaitExit(stop);
  } catch (const Failure& failure) {
    outcome_ = "cancelled";
    reason_ = failure.what();
  }
  exited.request_stop();
  co_await watchers.join();
  process_.reset();
  co_await settle(stop);
}

Task<> Job::awaitExit(std::stop_token stop) {
  const async::Deadline deadline(stop, spec_.timeout);
  std::optional<std::string> interruption;
  try {
    exit_ = co_await process_->wait(deadline.token());
  } catch (const Cancelled&) {
    interruption = deadline.expired() ? "timeout" : "cancelled";
  }
  if (interruption) {
    process_->signal(SIGTERM);
    async::Timer patience;
    patience.start(deadline.expired() ? timeoutGrace : cancelGrace,
                   [this] { process_->signal(SIGKILL); });
    co_await process_->wait(std::stop_token());
    outcome_ = *interruption;
  } else {
    outcome_ = exit_.value_or(sandbox::Exit()).signal ? "signalled" : "exited";
  }
}

Task<> Job::pumpOutput(std::stop_token stop) {
  std::optional<async::Stream>& stream = process_->streams().output;
  if (!stream) co_return;
  // Not zeroed, so that the pages which no output reaches take no memory.
  std::array<char, readBytes> buffer;
  try {
    while (const size_t count = co_await stream->readSome(buffer, stop)) {
      acceptOutput(redacting_.feed({buffer.data(), count}));
    }
  } catch (const Cancelled&) {
    // No more than the largest pipe holds: a process that escaped could write for ever.
    constexpr size_t mostBytes = size_t{1} << 20;
    for (size_t total = 0; total < mostBytes;) {
      const ssize_t count = ::read(stream->fd(), buffer.data(), buffer.size());
      if (count <= 0) break;
      total += static_cast<size_t>(count);
      acceptOutput(redacting_.feed({buffer.data(), static_cast<size_t>(count)}));
    }
  }
  acceptOutput(redacting_.finish());
  if (const std::string rest = live_.finish(); !rest.empty()) {
    session_.stream(call::DeltaKind::output, rest, spec_.callId);
  }
}

Task<> Job::feedInput(std::stop_token stop) {
  // A prompt for a password throws away what was typed before it.
  constexpr std::chrono::seconds promptPatience(2);
  try {
    if (spec_.terminal && !spec_.input.value_or("").empty()) {
      co_await awaitNews(promptPatience, stop);
    }
    if (spec_.input) send(*spec_.input);
  } catch (const Failure&) {
    input_.close();
  }
  if (!spec_.handle) input_.close();
  firstInputSent_ = true;
  changed_.notify();
  co_await input_.feed(process_->streams().input, stop);
}

void Job::send(std::string_view input) {
  input_.add(input);
  hasNews_ = false;
}

void Job::acceptOutput(std::string_view bytes) {
  output_.add(bytes);
  plain_.add(bytes);
  received_ += bytes.size();
  if (!input_.isEcho(bytes) && !std::exchange(hasNews_, true)) changed_.notify();
  // A background command's call is over, so there is nothing to show its output under.
  if (spec_.handle) return;
  const std::string piece = live_.feed(bytes, LiveOutput::Clock::now());
  if (!piece.empty()) session_.stream(call::DeltaKind::output, piece, spec_.callId);
}

Task<> Job::watchMasks(std::stop_token stop) {
  const Path replaced = co_await index::awaitReplacement(plan_.masks, stop);
  if (stop.stop_requested()) co_return;
  process_->signal(SIGKILL);
  reason_ = fmt::format(
      "The command was ended because {} was replaced, and the new file would not have been hidden "
      "from it. Start it again.",
      services_.files.roots().nameOf(replaced));
  session_.notice(call::Level::warning, *reason_);
}

Task<> Job::settle(std::stop_token stop) {
  if (services_.layer != nullptr) {
    besideBuild_ =
        co_await async::offload([&] { return services_.layer->commandEnded(draftPrepared_); });
  }
  if (besideBuild_) {
    notes_.emplace_back(
        "The user built their own files while this ran, and it may have taken their outputs for "
        "this draft's. If it builds or tests anything, run it again.");
  }
  co_await network_.close();
  const auto checkGit = [&]() -> Task<> {
    if (!gitGuard_) co_return;
    const std::optional<std::string> note =
        co_await gitGuard_->settle(session_, spec_.callId, stop);
    if (note) notes_.push_back(*note);
  };
  const auto endReview = [&]() -> Task<> {
    review::CommandEnd end;
    end.outcome = outcome_;
    end.besideBuild = besideBuild_;
    if (exit_ && !exit_->signal) end.exitCode = exit_->code;
    if (!temporary_.empty()) end.runners = runners_.collect(temporary_);
    if (!end.runners.empty() && end.runners.back().exitCode == review::TestScript::endsTheScript) {
      if (end.exitCode) {
        end.runners.back().exitCode = *end.exitCode;
      } else {
        end.runners.pop_back();
      }
    }
    report_ = co_await services_.review.endCommand(reviewed_, end);
  };
  co_await async::finally(checkGit(), endReview());
  co_await editBuffers();
}

Task<> Job::editBuffers() {
  std::vector<ChangedCopy> changes = co_await launcher_.commandEnded(plan_);
  if (changes.empty()) co_return;
  if (outcome_ != "exited") {
    notes_.emplace_back(
        "It did not finish, so its changes to files with unsaved text were dropped.");
    co_return;
  }
  const BufferEdits edits =
      co_await applyToBuffers(services_.files, session_, spec_.callId, std::move(changes));
  report_.changed.insert(report_.changed.end(), edits.changed.begin(), edits.changed.end());
  notes_.insert(notes_.end(), edits.notes.begin(), edits.notes.end());
}

void Job::signal(int number) {
  if (process_) process_->signal(number);
}

Task<> Job::awaitEnd(async::Duration limit, std::stop_token stop) {
  const async::Deadline deadline(stop, limit);
  try {
    while (!finished_) co_await changed_.wait(deadline.token());
  } catch (const Cancelled&) {
    if (!deadline.expired()) throw;
  }
}

Task<> Job::awaitNews(async::Duration limit, std::stop_token stop) {
  constexpr std::chrono::milliseconds pause(200);
  constexpr int mostPauses = 10;
  const async::Deadline deadline(stop, limit);
  try {
    while (!finished_ && !hasNews_) co_await changed_.wait(deadline.token());
  } catch (const Cancelled&) {
    if (!deadline.expired()) throw;
    co_return;
  }
  for (int pauses = 0; pauses < mostPauses && !finished_; ++pauses) {
    const uint64_t before = received_;
    co_await awaitEnd(pause, stop);
    // One that has exited is only being recorded, and its end is worth waiting for.
    if (received_ == before && outcome_ == "running") break;
  }
}

Task<> Job::awaitFirstNews(std::stop_token stop) {
  constexpr std::chrono::seconds patience(3);
  if (!spec_.terminal && spec_.input.value_or("").empty()) co_return;
  try {
    while (!finished_ && !firstInputSent_) co_await changed_.wait(stop);
    co_await awaitNews(patience, stop);
  } catch (const Cancelled&) {
    co_return;  // It goes on running, so its caller must still learn the handle.
  }
}

events::CommandFinished Job::ending() const {
  if (running()) return {spec_.handle, "running"};
  events::CommandFinished ended{.handle = spec_.handle, .outcome = outcome_, .reason = reason_};
  if (exit_ && !exit_->signal) ended.exitCode = exit_->code;
  if (exit_ && exit_->signal) ended.signal = signalName(*exit_->signal);
  return ended;
}

Json Job::takeResult(size_t resultBytes) {
  hasNews_ = false;
  OutputBuffer::Text raw = output_.take(running());
  const OutputBuffer::Text output = plain_.take(running(), resultBytes);
  if (plain_.takeFoundSecret()) raw = output;
  Json result = events::encode(ending());
  result.set("output", raw.text).set("truncated", raw.dropped > 0);
  if (output.text != raw.text) result.set("plainOutput", output.text);
  if (const std::optional<Path> file =
          raw.dropped + output.dropped > 0 ? plain_.keepFile() : std::nullopt) {
    result.set("outputFile", file->string());
    for (const size_t line : plain_.leftOutLines()) result.edit("leftOutLines").push(line);
  }
  if (besideBuild_) result.set("besideBuild", true);
  result.set("view", plan_.showsBuffers ? "buffers" : "disk");
  result.set("unsaved", namesOf(plan_.unsaved));

  launcher_.noteOpenedMasks();
  const std::vector<std::string> refused = network_.takeRefused();
  if (!refused.empty()) result.set("refusedHosts", refused);
  const Attempt attempt{
      .plan = plan_,
      .roots = services_.files.roots(),
      .command = spec_.command,
      .cwd = spec_.cwd,
      .output = output.text,
      .failed = exit_ && exit_->code != 0,
      .offLimits = services_.paths.ownFolders(),
      .home = services_.paths.home,
      .unopenedWrites = writes_ ? std::optional(writes_->takeUnopened()) : std::nullopt,
      .hasProxy = !NetworkWants::of(services_.settings, spec_.permissions).hosts.empty(),
      .refusedHosts = refused,
      .foundNoRoute = exit_ && exit_->foundNoRoute};
  auto [hint, notes] = explain(attempt);
  if (plan_.openedMasks) plan_.openedMasks->clear();
  std::ranges::move(notes, std::back_inserter(notes_));
  addNotes(result, output);
  if (hint) {
    result.set("hint", hint->text);
    if (!hint->permissions.empty()) result.set("suggestedPermissions", hint->permissions.toJson());
  }
  return result;
}

void Job::addNotes(Json& result, const OutputBuffer::Text& output) {
  std::vector<std::string> notes = std::exchange(notes_, {});
  if (limits_) std::ranges::move(limits_->notes(output.text), std::back_inserter(notes));
  if (output.repaired) notes.emplace_back("Bytes that are not UTF-8 were replaced with U+FFFD.");
  if (result.contains("outputFile") && plain_.fileLacksEnd()) {
    notes.emplace_back("The output was too long to keep whole, so that file has only its start.");
  }
  if (!running() && outcome_ == "timeout") {
    notes.push_back(fmt::format(
        "It was ended after {:g} s. Raise `timeout`, or use `background` for a server or watcher.",
        std::chrono::duration<double>(spec_.timeout).count()));
  }
  if (!std::exchange(gaveResult_, true))
    std::ranges::move(notesOnView(), std::back_inserter(notes));
  const review::CommandReport report = running() ? review::CommandReport() : std::move(report_);
  noteNames(notes, "It created protected paths, which the user has been warned of",
            report.createdProtected);
  noteNames(notes, "Its changes to these files cannot be undone", report.notKept);

  if (!report.changed.empty()) {
    std::vector<std::string> first = report.changed;
    first.resize(std::min(first.size(), mostListed));
    result.set("changed", first);
    if (report.changed.size() > mostListed) {
      notes.push_back(fmt::format("It changed {} files in all.", report.changed.size()));
    }
  }
  if (!notes.empty()) result.set("notes", notes);
}

std::vector<std::string> Job::notesOnView() const {
  std::vector<std::string> notes;
  noteNames(notes, "It saw these files as they are on disk, without the editor's unsaved changes",
            namesOf(plan_.seenOnDisk));
  const auto names = [&](const std::string& text) {
    return spec_.command.find(text) != std::string::npos;
  };
  if (names("git ") && seesPartOfRepository(plan_)) {
    notes.emplace_back(
        "The repository has files outside the workspace, which git cannot see here and shows as "
        "deleted. They are not: limit git to the workspace with `-- .`.");
  }
  if (plan_.guarantees.writesConfined && names(OutputFile::folderIn(session_.folder()))) {
    notes.emplace_back("Commands cannot read an output file. Use search or read_file.");
  }
  return notes;
}

std::vector<std::string> Job::namesOf(const std::vector<Path>& paths) const {
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const Path& path : paths) names.push_back(services_.files.roots().nameOf(path));
  return names;
}

}  // namespace lockstep::commands
