#include "server/audit/account.hpp"

#include <fmt/core.h>

#include <map>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace lockstep::audit {
namespace {

/// A headline, and any number of lines below it.
struct Telling {
  std::string headline;
  std::string body;

  /// Adds the value, if there is one, as "label: value" or as a block of its own.
  Telling& add(std::string_view label, const Json& value) {
    const bool empty =
        value.isNull() || value == Json("") || value == Json::array() || value == Json::object();
    if (empty) return *this;
    if (!label.empty()) body.append(label).append(": ");
    body += value.isString() ? value.text() : value.dump();
    if (!body.ends_with('\n')) body += '\n';
    return *this;
  }
};

std::string wordsOf(const Json& value) { return value.isString() ? value.text() : value.dump(); }

/// The start and the end of long output. The log has it all.
std::string excerptOf(const std::string& output) {
  constexpr size_t kept = 1000;
  if (output.size() <= 3 * kept) return output;
  return fmt::format("{}\n[about {} bytes left out]\n{}", utf8Prefix(output, kept),
                     output.size() - 2 * kept, utf8Suffix(output, kept));
}

Telling tellSandbox(std::string headline, const Json& sandbox) {
  std::vector<std::string> missing;
  for (const Json::Member& guarantee : sandbox["guarantees"].members()) {
    if (!guarantee.value.boolean()) missing.push_back(guarantee.key);
  }
  Telling telling{std::move(headline)};
  telling.add("sandbox", sandbox["backend"]).add("not enforced", join(missing, ", "));
  return telling.add("permissions", sandbox["permissions"]).add("reason", sandbox["reason"]);
}

Telling tellRequest(const Json& data) {
  const Json& arguments = data["arguments"];
  Telling telling{fmt::format("Call {}: {}", data["callId"].text(), data["name"].text())};
  if (!arguments.isObject()) return telling.add("arguments", arguments);
  for (const auto& [key, value] : arguments.members()) {
    // A patch is shown as the diff that it made.
    if (data["name"].text() == "apply_patch" && key == "files") {
      for (const Json& file : value.items()) telling.add("file", file["path"]);
    } else if (key == "command") {
      telling.add("", "$ " + wordsOf(value));
    } else if (key != "digests") {
      telling.add(key, excerptOf(wordsOf(value)));
    }
  }
  return telling;
}

std::string outcomeOf(const Json& data) {
  const std::string& outcome = data["outcome"].text();
  return outcome == "exited" ? fmt::format("exit {}", data["exitCode"].integer()) : outcome;
}

Telling tellResult(const Json& data) {
  const Json& result = data["result"];
  const std::string start = "Result of " + data["callId"].text();
  if (!result["ok"].boolean()) {
    return Telling{fmt::format("{}: failed, {}", start, result["error"]["code"].text())}.add(
        "", result["error"]["message"]);
  }
  if (!result.contains("outcome")) return {start + ": ok"};
  return Telling{fmt::format("{}: {}", start, outcomeOf(result))}.add(
      "", excerptOf(result["output"].text()));
}

Telling tellChanges(const Json& data) {
  Telling telling{fmt::format("Files changed ({})", data["origin"].text())};
  for (const Json& file : data["files"].items()) {
    std::string verb = file["before"].isNull()  ? "created"
                       : file["after"].isNull() ? "deleted"
                                                : "changed";
    std::string path = file["path"].text();
    if (file.contains("notKept")) {
      verb = file["change"].text();
      path += fmt::format(" (not kept: {})", file["notKept"].text());
    }
    telling.add(verb, path);
  }
  return telling;
}

Telling tellQuestion(const Json& data) {
  return Telling{fmt::format("Asked {}: {}", data["approvalId"].text(), data["title"].text())}
      .add("command", data["command"])
      .add("permissions", data["permissions"])
      .add("", data["diff"]);
}

Telling tellAnswer(const Json& data) {
  return Telling{
      fmt::format("Answer to {}: {}", data["approvalId"].text(), data["decision"].text())}
      .add("reason", data["reason"])
      .add("hunks", data["hunks"]);
}

using Teller = Telling (*)(const Json& data);

const std::map<std::string_view, Teller>& tellers() {
  static const std::map<std::string_view, Teller> byType = {
      {"session.started",
       [](const Json& data) {
         return tellSandbox("Session started", data["sandbox"]).add("roots", data["roots"]);
       }},
      {"session.configured",
       [](const Json& data) {
         return Telling{"Mode " + data["mode"].text()}
             .add("model", data["model"])
             .add("title", data["title"]);
       }},
      {"user.message", [](const Json& data) { return Telling{"User"}.add("", data["text"]); }},
      {"model.message", [](const Json& data) { return Telling{"Model"}.add("", data["text"]); }},
      {"model.usage",
       [](const Json& data) {
         return Telling{fmt::format("Usage: {} tokens in ({} cached), {} out",
                                    data["input"].integer(), data["cached"].integer(),
                                    data["output"].integer())};
       }},
      {"tool.requested", tellRequest},
      {"policy.decided",
       [](const Json& data) {
         return Telling{fmt::format("Policy for {}: {}. {}", data["callId"].text(),
                                    data["decision"].text(), data["reason"].text())};
       }},
      {"approval.requested", tellQuestion},
      {"approval.resolved", tellAnswer},
      {"files.changed", tellChanges},
      {"folders.created",
       [](const Json& data) { return Telling{"Folders created"}.add("", data["paths"]); }},
      {"tool.finished", tellResult},
      {"command.recorded",
       [](const Json& data) {
         return tellSandbox("Evidence for " + data["callId"].text(), data["sandbox"])
             .add("unsaved buffers seen", data["unsaved"]);
       }},
      {"command.finished",
       [](const Json& data) {
         return Telling{
             fmt::format("Background command {}: {}", wordsOf(data["handle"]), outcomeOf(data))};
       }},
      {"network.decided",
       [](const Json& data) {
         return Telling{fmt::format("Network for {}: {}:{} {}", data["callId"].text(),
                                    data["host"].text(), data["port"].integer(),
                                    data["allowed"].boolean() ? "allowed" : "refused")};
       }},
      {"review.undone",
       [](const Json& data) {
         return Telling{"The user asked to " + data["action"].text()}
             .add("turn", data["turnId"])
             .add("files", data["files"])
             .add("conflicts", data["reasons"]);
       }},
      {"notice",
       [](const Json& data) {
         return Telling{fmt::format("Notice ({})", data["level"].text())}.add("", data["message"]);
       }},
      {"context.compacted",
       [](const Json& data) { return Telling{"Context compacted"}.add("", data["summary"]); }},
      {"turn.finished",
       [](const Json& data) {
         return Telling{"Turn finished: " + data["reason"].text()}
             .add("error", data["error"])
             .add("", data["diff"]);
       }},
  };
  return byType;
}

Telling tellEvent(const events::Event& event) {
  if (event.type == "turn.started") return {fmt::format("Turn {} started", event.turnId)};
  const auto teller = tellers().find(event.type);
  if (teller != tellers().end()) return teller->second(event.data);
  return Telling{event.type}.add("", event.data);
}

}  // namespace

std::string Account::tell(const events::Event& event) {
  count(event);
  const Telling telling = tellEvent(event);
  const std::string whole = printable(
      fmt::format("#{:<4} {}  {}\n{}", event.seq, event.time, telling.headline, telling.body));
  std::string text = event.type == "turn.started" ? "\n" : "";
  std::string_view margin;
  for (const std::string_view line : split({whole.data(), whole.size() - 1}, '\n')) {
    text.append(margin).append(line).push_back('\n');
    margin = "      | ";
  }
  return text;
}

void Account::count(const events::Event& event) {
  const Json& data = event.data;
  if (event.type == "turn.started") ++turns_;
  if (event.type == "tool.requested") ++calls_;
  if (event.type == "command.recorded") ++commands_;
  if (event.type == "approval.requested") ++approvals_;
  if (data["decision"].text() == "deny") ++denials_;
  if (event.type == "model.usage") {
    input_ += data["input"].integer();
    cached_ += data["cached"].integer();
    output_ += data["output"].integer();
  }
}

std::string Account::totals() const {
  return fmt::format(
      "Turns: {}. Tool calls: {}. Commands run: {}. Approvals asked: {}. Denials: {}.\n"
      "Tokens: {} in ({} cached), {} out.\n",
      turns_, calls_, commands_, approvals_, denials_, input_, cached_, output_);
}

}  // namespace lockstep::audit
