#include "server/api/editing_methods.hpp"

#include <algorithm>

#include "protocol/lsp_types.hpp"
#include "server/session/rewind.hpp"
#include "server/session/rewrite.hpp"

namespace lockstep::api {
namespace {

using MarkEntries = std::vector<session::Marks::Entry>;

/// As `session/prompt` takes it.
Json encodePastPrompt(const events::UserMessage& message) {
  Json prompt{{"text", message.text}};
  for (const events::Attachment& item : message.context) {
    if (item.error) continue;
    Json given;
    if (!item.uri.starts_with("attachment:")) {
      given.set("uri", item.uri);
      if (item.range) given.set("range", protocol::encodeRange(*item.range));
    } else if (item.image) {
      given = {{"name", item.name}, {"mimeType", item.image->mimeType}, {"data", item.image->data}};
    } else {
      given = {{"name", item.name}, {"text", item.file.text}};
    }
    prompt.edit("context").push(std::move(given));
  }
  return prompt;
}

Task<Json> listPastPrompts(session::Sessions& sessions, const JsonReader& params,
                           std::stop_token /*stop*/) {
  const auto target = co_await sessions.get(params["sessionId"].text());
  const std::vector<session::PastPrompt> prompts = co_await session::promptsOf(*target);
  Json listed = Json::array();
  for (const session::PastPrompt& one : prompts) {
    listed.push({{"turnId", one.turnId},
                 {"text", one.message.text},
                 {"time", one.time},
                 {"files", one.files}});
  }
  co_return Json::object().set("prompts", std::move(listed));
}

Task<Json> rewindSession(session::Sessions& sessions, const JsonReader& params,
                         std::stop_token stop) {
  const std::string& turnId = params["turnId"].text();
  const bool dryRun = params["dryRun"].booleanOr(false);
  const auto target = co_await sessions.get(params["sessionId"].text());
  const session::Rewound rewound = co_await session::rewind(sessions, target, turnId, dryRun, stop);
  Json result = rewound.undone.toJson();
  result.set("prompt", encodePastPrompt(rewound.prompt)).setIfPresent("sessionId", rewound.forkId);
  co_return result;
}

Task<Json> rewriteRange(session::Sessions& sessions, const JsonReader& params,
                        std::stop_token /*stop*/) {
  session::RewriteRequest request{
      params["uri"].text(), protocol::decodeRange<workspace::Range>(params["range"]),
      params["version"].integer(), params["instruction"].text(), params["model"].optionalText()};
  const session::StartedRewrite started =
      co_await session::startRewrite(sessions, std::move(request));
  co_return Json{{"sessionId", started.sessionId}, {"turnId", started.turnId}};
}

Task<MarkEntries> marksNamedIn(session::Marks& marks, const JsonReader& params) {
  std::optional<Path> file;
  if (params["uri"].present()) {
    file = protocol::pathOfUri(params["uri"].text());
    if (!file) params["uri"].reject("must be a file: URI");
  }
  return marks.list(std::move(file));
}

Task<Json> listMarks(session::Marks& marks, const JsonReader& params) {
  const MarkEntries entries = co_await marksNamedIn(marks, params);
  std::map<std::string, Json> byUri;
  for (const session::Marks::Entry& entry : entries) {
    if (entry.runs.empty()) continue;
    Json& file = byUri[entry.uri].set("uri", entry.uri).setIfPresent("version", entry.version);
    for (const review::MarkRun& run : entry.runs) {
      file.edit("runs").push({{"sessionId", entry.sessionId},
                              {"hunkId", run.hunkId},
                              {"first", run.first},
                              {"last", run.last},
                              {"removed", run.removed}});
    }
  }
  Json files = Json::array();
  for (auto& [uri, file] : byUri) {
    std::ranges::stable_sort(file.edit("runs").editItems(), {},
                             [](const Json& run) { return run["first"].integer(); });
    files.push(std::move(file));
  }
  co_return Json::object().set("files", std::move(files));
}

/// One session's share of a request about marks.
struct MarkedHunks {
  std::string sessionId;
  std::vector<std::string> hunks;
  std::vector<std::string> paths;
  bool visible = false;
};

/// A deleted file has no mark, so it goes along only with a session's marks that the user can see.
std::vector<MarkedHunks> hunksBySession(const MarkEntries& entries) {
  std::vector<MarkedHunks> shares;
  for (const session::Marks::Entry& entry : entries) {
    if (shares.empty() || shares.back().sessionId != entry.sessionId)
      shares.push_back({entry.sessionId});
    MarkedHunks& share = shares.back();
    share.paths.push_back(entry.path);
    share.visible = share.visible || !entry.runs.empty();
    if (entry.deletion) share.hunks.push_back(*entry.deletion);
    for (const review::MarkRun& run : entry.runs) {
      if (share.hunks.empty() || share.hunks.back() != run.hunkId)
        share.hunks.push_back(run.hunkId);
    }
  }
  std::erase_if(shares, [](const MarkedHunks& share) { return !share.visible; });
  return shares;
}

Task<Json> keepMarks(session::Marks& marks, Method keep, const JsonReader& params,
                     std::stop_token stop) {
  const MarkEntries entries = co_await marksNamedIn(marks, params);
  const std::vector<MarkedHunks> shares = hunksBySession(entries);
  for (const MarkedHunks& share : shares) {
    const Json request{{"sessionId", share.sessionId}, {"hunks", share.hunks}};
    const JsonReader reader(request);
    co_await keep(reader, stop);
  }
  co_return nullptr;
}

void addUndone(Json& sum, const Json& part) {
  for (const char* list : {"files", "listed", "conflicts", "mergeable"}) {
    Json::Array& items = sum.edit(list).editItems();
    for (const Json& item : part[list].items()) {
      if (std::ranges::find(items, item) == items.end()) items.push_back(item);
    }
  }
  sum.edit("reasons").editMembers();
  for (const auto& [path, reason] : part["reasons"].members())
    sum.edit("reasons").set(path, reason);
  sum.edit("diff").editText() += part["diff"].text();
}

Task<Json> undoMarks(session::Marks& marks, Method undo, const JsonReader& params,
                     std::stop_token stop) {
  const bool merge = params["merge"].booleanOr(false);
  const MarkEntries entries = co_await marksNamedIn(marks, params);
  const std::vector<MarkedHunks> shares = hunksBySession(entries);
  Json sum;
  addUndone(sum, Json());
  for (const MarkedHunks& share : shares) {
    const Json request{{"sessionId", share.sessionId}, {"hunks", share.hunks}, {"merge", merge}};
    const JsonReader reader(request);
    Json part;
    try {
      part = co_await undo(reader, stop);
    } catch (const Failure& failure) {
      if (failure.fault() == Fault::cancelled) throw;
      // One session that is busy does not hold back the others.
      part.set("conflicts", share.paths);
      for (const std::string& path : share.paths) part.edit("reasons").set(path, failure.what());
    }
    addUndone(sum, part);
  }
  co_return sum;
}

Task<Json> withMarkedSession(session::Sessions& sessions, session::Marks& marks, Windows& windows,
                             Method method, const JsonReader& params, std::stop_token stop) {
  const std::string& sessionId = params["sessionId"].text();
  bool heldElsewhere = false;
  try {
    if (!sessions.isOpen(sessionId) && !windows.attachment(sessionId) && marks.remembers(sessionId))
      co_await sessions.borrow(sessionId);
  } catch (const Failure& failure) {
    heldElsewhere = failure.fault() == Fault::conflict;
    if (!heldElsewhere) throw;
  }
  if (heldElsewhere) co_await windows.open(sessionId);
  co_return co_await method(params, stop);
}

}  // namespace

void addEditingMethods(std::map<std::string, Method>& methods, session::Sessions& sessions) {
  methods["session/prompts"] = std::bind_front(listPastPrompts, std::ref(sessions));
  methods["session/rewind"] = std::bind_front(rewindSession, std::ref(sessions));
  methods["session/rewrite"] = std::bind_front(rewriteRange, std::ref(sessions));
}

void addMarksMethods(std::map<std::string, Method>& methods, session::Sessions& sessions,
                     session::Marks& marks, Windows& windows) {
  for (const char* name : {"session/diff", "session/keep", "session/undo", "session/redo"}) {
    methods[name] = std::bind_front(withMarkedSession, std::ref(sessions), std::ref(marks),
                                    std::ref(windows), methods.at(name));
  }
  methods["marks/list"] = [&marks](const JsonReader& params, const std::stop_token& /*stop*/) {
    return listMarks(marks, params);
  };
  methods["marks/keep"] = std::bind_front(keepMarks, std::ref(marks), methods.at("session/keep"));
  methods["marks/undo"] = std::bind_front(undoMarks, std::ref(marks), methods.at("session/undo"));
}

}  // namespace lockstep::api
