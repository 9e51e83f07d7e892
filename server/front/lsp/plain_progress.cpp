#include "server/front/lsp/plain_progress.hpp"

#include "server/front/lsp/window.hpp"

namespace lockstep::lsp {

void PlainProgress::begin(const std::string& turnId) {
  if (!shown_) return showMessage(peer_, MessageType::info, title_ + " is working…");
  activity_ = "Thinking";
  token_ = "lockstep/" + turnId;
  tasks_.spawn(announce(token_));
}

Task<> PlainProgress::announce(std::string token) {
  try {
    Json params{{"token", token}};
    co_await peer_.request("window/workDoneProgress/create", std::move(params));
  } catch (const std::runtime_error&) {
    // The turn goes on unseen.
    co_return;
  }
  begun_ = token_ == token;
  const Json begin{{"kind", "begin"},
                   {"title", printable(title_)},
                   {"cancellable", true},
                   {"message", printable(activity_)}};
  peer_.notify("$/progress", {{"token", token}, {"value", begin}});
  // The turn ended before the editor answered.
  if (!begun_) peer_.notify("$/progress", {{"token", token}, {"value", {{"kind", "end"}}}});
}

void PlainProgress::report(std::string activity) {
  activity_ = std::move(activity);
  send("report", activity_);
}

void PlainProgress::end(const std::string& message) {
  send("end", message);
  begun_ = false;
  token_.clear();
}

void PlainProgress::send(std::string_view kind, const std::string& message) {
  if (!begun_) return;
  const Json value{{"kind", kind}, {"message", printable(message)}};
  peer_.notify("$/progress", {{"token", token_}, {"value", value}});
}

}  // namespace lockstep::lsp
