#include "server/targets/untrusted.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/events/approvals.hpp"
#include "server/events/calls.hpp"
#include "server/events/changes.hpp"
#include "server/events/commands.hpp"
#include "server/events/context.hpp"
#include "server/events/messages.hpp"
#include "server/events/questions.hpp"
#include "server/events/session.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::targets {
namespace {

void requireSound(bool holds, const events::Event& event, std::string_view fault) {
  if (holds) return;
  throw Failure(Fault::denied, fmt::format("Its event {} ({}) {}.", event.seq,
                                           printable(firstLine(event.type, 40)), fault));
}

bool namesStoredContent(const events::LoggedChange::Side& side) {
  return (!side.digest || isDigest(*side.digest)) && side.id.find('/') == std::string::npos;
}

void requirePlainChanges(const events::Event& event) {
  const auto requirePlain = [&](std::string_view path) {
    requireSound(isPlainPath(path), event, "names a path that is not in the workspace");
  };
  if (const auto changed = event.as<events::FilesChanged>()) {
    requireSound(changed->origin != events::Origin::undo, event, "claims an undo");
    for (const events::LoggedChange& file : changed->files) {
      requirePlain(file.path);
      requireSound(namesStoredContent(file.before) && namesStoredContent(file.after), event,
                   "has a digest that is none");
    }
  } else if (const auto created = event.as<events::FoldersCreated>()) {
    std::ranges::for_each(created->paths, requirePlain);
  } else if (const auto removed = event.as<events::FoldersRemoved>()) {
    for (const auto& [path, mode] : removed->modes) requirePlain(path);
  }
}

}  // namespace

bool isPlainPath(std::string_view path) {
  constexpr size_t longestPath = 4096;
  const auto isName = [](std::string_view part) {
    return !part.empty() && part != "." && part != "..";
  };
  return path.size() < longestPath && path.find('\0') == std::string_view::npos &&
         std::ranges::all_of(split(path, '/'), isName);
}

bool isControlPath(std::string_view path) {
  const std::string lower = asciiLower(path);
  const std::vector<std::string_view> parts = split(lower, '/');
  return parts.front() == ".lockstep" || std::ranges::count(parts, ".git") > 0;
}

std::optional<std::string> placeOfLink(std::string_view path, std::string_view target) {
  if (target.empty() || target.starts_with('/') || target.find('\0') != std::string_view::npos)
    return std::nullopt;
  std::string place(tree::parentPath(path));
  bool descended = false;
  for (const std::string_view part : split(target, '/')) {
    if (part.empty() || part == ".") continue;
    if (part != "..") {
      place = tree::childPath(place, part);
      descended = true;
    } else if (descended || place.empty()) {
      // After a name, which may itself be a link, `..` could lead anywhere.
      return std::nullopt;
    } else {
      place.resize(tree::parentPath(place).size());
    }
  }
  return place;
}

void requireOwnWork(const events::Event& event, const std::string& sessionId) {
  using namespace events;
  static const std::vector<std::string> allowed =
      typesOf<Notice, ContextStarted, ContextUpdated, ContextAdded, ContextCompacted, ImagesRefused,
              ModelMessage, ModelUsage, ToolRequested, PolicyDecided, ToolFinished,
              ApprovalRequested, ApprovalResolved, QuestionAsked, QuestionResolved, GrantAdded,
              FilesChanged, FoldersCreated, FoldersRemoved, CommandRecorded, CommandFinished,
              NetworkDecided>();
  requireSound(std::ranges::count(allowed, event.type) > 0 && event.data.isObject(), event,
               "is of a kind that only this machine may log");
  if (const auto grant = event.as<GrantAdded>())
    requireSound(grant->sessionId != sessionId, event, "grants a permission on this machine");
  if (const auto question = event.as<QuestionAsked>())
    requireSound(question->source != QuestionAsked::ownSource, event, "asks in Lockstep's name");
  if (const auto command = event.as<CommandRecorded>()) {
    for (const auto& [root, digest] : command->state)
      requireSound(isDigest(digest), event, "has a digest that is none");
  }
  requirePlainChanges(event);
}

void requireInTurn(const events::Event& event, const std::string& turnId) {
  requireSound(event.time.size() == events::formatTime({}).size() &&
                   event.time.find_first_not_of("0123456789-T:.Z") == std::string::npos,
               event, "has no time");
  requireSound(event.turnId == turnId, event, "is not of this turn");
}

}  // namespace lockstep::targets
