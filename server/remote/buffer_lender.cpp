#include "server/remote/buffer_lender.hpp"

#include "server/remote/buffer_messages.hpp"

namespace lockstep::remote {
namespace {

/// Typing is sent in batches. The other side asks for the rest before it reads or writes.
constexpr std::chrono::milliseconds typingInterval{50};
constexpr std::chrono::seconds confirmationTime{2};

}  // namespace

BufferLender::BufferLender(Link& link, editor::Editor& editor,
                           const workspace::Documents& documents)
    : link_(link), editor_(editor), documents_(documents) {
  const std::initializer_list<std::pair<const char*, Member>> members = {
      {"buffers/refresh", &BufferLender::refresh},
      {"buffers/checkEdit", &BufferLender::checkEdit},
      {"buffers/applyEdit", &BufferLender::applyEdit},
      {"buffers/moved", &BufferLender::moved},
      {"buffers/save", &BufferLender::save},
      {"buffers/reload", &BufferLender::reload},
      {"buffers/diagnostics", &BufferLender::diagnostics},
  };
  for (const auto& [name, member] : members) {
    link_.answer(name, [this, member = member](const JsonReader& params, std::stop_token stop) {
      return answerAfterChanges(member, params, std::move(stop));
    });
  }
  link_.peer().onNotification("buffers/waiting", [this](const JsonReader& params) {
    showsWaiting_ = params["reason"].present();
    editor_.showWaiting(params["reason"].optionalText());
  });
}

BufferLender::~BufferLender() {
  if (showsWaiting_) editor_.showWaiting(std::nullopt);
}

void BufferLender::note(workspace::Documents::Event event, const workspace::Document& document) {
  using Event = workspace::Documents::Event;
  if (!lending_) return;
  bool& saved = unsent_[document.uri];
  saved = saved || event == Event::saved;
  const bool typing = event == Event::changed || event == Event::declared;
  if (link_.peer().congested() || (typing && std::chrono::steady_clock::now() > watchedUntil_)) {
    sendSoon();
  } else {
    sendChanges();
  }
}

void BufferLender::sendSoon() {
  if (sending_.pending()) return;
  // For a process that has stopped reading, only the names of the changed buffers pile up.
  sending_.start(typingInterval, [this] { link_.peer().congested() ? sendSoon() : sendChanges(); });
}

void BufferLender::sendChanges() {
  for (const auto& [uri, saved] : std::exchange(unsent_, {})) {
    if (const workspace::Document* now = documents_.findUri(uri)) {
      workspace::Document& sent = sent_[uri];
      Json change = encodeChange(sent, *now);
      change.set("saved", saved);
      link_.peer().notify("buffers/changed", std::move(change));
      sent = *now;
    } else if (sent_.erase(uri) > 0) {
      link_.peer().notify("buffers/closed", {{"uri", uri}});
    }
  }
}

Task<Json> BufferLender::answerAfterChanges(Member member, const JsonReader& params,
                                            std::stop_token stop) {
  Json result = co_await (this->*member)(params, stop);
  sendChanges();
  co_return result;
}

Task<Json> BufferLender::refresh(const JsonReader& params, std::stop_token stop) {
  if (!std::exchange(lending_, true)) {
    link_.peer().notify("buffers/editor", {{"native", editor_.native()},
                                           {"holdsEdits", editor_.holdsEdits()},
                                           {"counting", encodeCounting(documents_.counting())}});
    for (const workspace::Document& document : documents_.all()) unsent_[document.uri] = false;
  }
  std::vector<Path> paths;
  for (const JsonReader& path : params["paths"].items()) paths.push_back(decodePath(path));
  co_await editor_.refresh(std::move(paths), stop);
  co_return nullptr;
}

Task<Json> BufferLender::checkEdit(const JsonReader& params, std::stop_token stop) {
  const editor::EditRequest request = decodeEdit(params);
  const std::optional<std::string> reason = co_await editor_.checkEdit(request, stop);
  co_return Json(reason);
}

Task<Json> BufferLender::applyEdit(const JsonReader& params, std::stop_token stop) {
  const editor::EditRequest request = decodeEdit(params);
  watchedUntil_ = std::chrono::steady_clock::now() + confirmationTime;
  const editor::EditReply reply = co_await editor_.applyEdit(request, stop);
  watchedUntil_ = std::chrono::steady_clock::now() + confirmationTime;
  co_return Json{{"applied", reply.applied}, {"reason", reply.reason}, {"busy", reply.busy}};
}

Task<Json> BufferLender::moved(const JsonReader& params, std::stop_token stop) {
  co_await editor_.moved(params["uri"].text(), decodePath(params["from"]), decodePath(params["to"]),
                         stop);
  co_return nullptr;
}

Task<Json> BufferLender::save(const JsonReader& params, std::stop_token stop) {
  const bool saved = co_await editor_.save(params["uri"].text(), params["version"].integer(), stop);
  co_return Json(saved);
}

Task<Json> BufferLender::reload(const JsonReader& params, std::stop_token stop) {
  co_await editor_.reload(params["uri"].text(), params["version"].integer(), stop);
  co_return nullptr;
}

Task<Json> BufferLender::diagnostics(const JsonReader& params, std::stop_token stop) {
  const std::chrono::milliseconds wait(params["waitMs"].integer());
  const std::vector<editor::Diagnostic> found =
      co_await editor_.diagnostics(params["uri"].optionalText(), wait, stop);
  co_return encodeDiagnostics(found);
}

}  // namespace lockstep::remote
