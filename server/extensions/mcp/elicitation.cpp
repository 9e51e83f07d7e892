#include "server/extensions/mcp/elicitation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/url.hpp"
#include "protocol/schema.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

using events::QuestionAsked;

constexpr size_t mostFormFields = 32;
constexpr size_t longestFormLink = 2000;
constexpr int triesForAField = 3;

struct FieldChoice {
  std::string label;
  Json value;
};

/// Catches a slip that would make the server refuse the whole form. It is no full check.
struct FieldFormat {
  std::string_view name;
  std::string_view wildcard;
  std::string_view example;
};

constexpr auto fieldFormats = std::to_array<FieldFormat>({
    {"date", R"(????-??-??)", "2030-12-31"},
    {"date-time", R"(????-??-??T??:??:???*)", "2030-12-31T17:00:00Z"},
    {"email", "?*@?*", "me@example.com"},
    {"uri", "?*:?*", "https://example.com"},
});

bool isNumericField(const Json& schema) {
  return schema["type"] == "number" || schema["type"] == "integer";
}

/// Escaping makes text longer, so it is cut afterwards.
std::string shortLine(std::string_view text, size_t limit) {
  return firstLine(plainLine(text, limit), limit);
}

std::vector<FieldChoice> choicesOfField(const Json& schema) {
  if (schema["type"] == "boolean") return {{"Yes", true}, {"No", false}};
  std::vector<FieldChoice> choices;
  const auto add = [&](const Json& value, const Json& title) {
    std::string label = shortLine(title.isString() ? title.text() : value.text(), 190);
    choices.push_back({label.empty() ? shortLine(value.dump(), 190) : std::move(label), value});
  };
  for (size_t index = 0; index < schema["enum"].items().size(); ++index)
    add(schema["enum"].item(index), schema["enumNames"].item(index));
  for (const Json& one : schema[schema.contains("oneOf") ? "oneOf" : "anyOf"].items()) {
    if (one.contains("const")) add(one["const"], one["title"]);
  }
  return choices;
}

std::vector<std::string> labelsOfChoices(const std::vector<FieldChoice>& choices) {
  std::vector<std::string> labels;
  labels.reserve(choices.size());
  for (const FieldChoice& choice : choices) labels.push_back(choice.label);
  return labels;
}

Json singleValueOf(const Json& schema, std::string_view answer) {
  const std::vector<FieldChoice> choices = choicesOfField(schema);
  for (const FieldChoice& choice : choices) {
    if (choice.label == answer) return choice.value;
  }
  const std::string lower = asciiLower(answer);
  for (const FieldChoice& choice : choices) {
    const Json& value = choice.value;
    if (asciiLower(choice.label) == lower ||
        (value.isString() ? value.text() : value.dump()) == answer)
      return value;
  }
  if (schema["type"] == "boolean" && (lower == "y" || lower == "n")) return Json(lower == "y");
  if (!choices.empty()) throw Failure(Fault::invalidArguments, "That is not one of the choices.");
  for (const FieldFormat& format : fieldFormats) {
    if (schema["format"].text() == format.name && !matchesWildcard(format.wildcard, answer))
      throw Failure(Fault::invalidArguments, fmt::format("Write it like {}.", format.example));
  }
  return isNumericField(schema) ? Json::tryParse(answer).value_or(answer) : Json(answer);
}

/// A terminal numbers the choices, and leaves a list such as "1, 3" as it was typed.
Json listedValueOf(const Json& schema, std::string_view answer) {
  try {
    return singleValueOf(schema, answer);
  } catch (const Failure&) {
    const std::vector<FieldChoice> choices = choicesOfField(schema);
    for (size_t index = 0; index < choices.size(); ++index) {
      if (answer == std::to_string(index + 1)) return choices[index].value;
    }
    throw;
  }
}

class FormDialogue {
 public:
  FormDialogue(const call::Call& call, std::string source, std::string_view message,
               std::stop_token stop)
      : call_(call),
        source_(std::move(source)),
        message_(utf8Prefix(plainText(trim(message), 1500), 1600)),
        stop_(std::move(stop)) {}

  /// Lockstep opens no link for a server. The user sees all of it, and decides.
  Task<Json> visit(std::string link) {
    if (!Url::parse(link).isHttp() || link.size() > longestFormLink ||
        plainLine(link, longestFormLink) != link) {
      co_return giveUp("its link is not a plain web address");
    }
    const std::string request =
        fmt::format("If you trust {}, open this link, and answer once you are done there:\n{}",
                    shortLine(Url::parse(link).hostAndPort, 100), link);
    const bool done = co_await confirm(request, "Done");
    co_return outcome(done ? "accept" : "decline");
  }

  Task<Json> fillIn(Json schema) {
    Json::Object fields = schema["properties"].members();
    if (fields.size() > mostFormFields)
      co_return giveUp(fmt::format("its form has over {} fields", mostFormFields));
    const Json::Array& names = schema["required"].items();
    const auto isRequired = [&](const Json::Member& field) {
      return std::ranges::find(names, Json(field.key)) != names.end();
    };
    // Skipping a required field declines the form, so those come first.
    std::stable_partition(fields.begin(), fields.end(), isRequired);
    if (fields.empty() || !isRequired(fields.front())) {
      const bool wanted = co_await confirm("", "Accept");
      if (!wanted) co_return outcome("decline");
    }
    Json content = Json::object();
    for (const Json::Member& field : fields) {
      Json value = co_await askField(field, isRequired(field));
      if (value.isNull() && isRequired(field)) co_return outcome("decline");
      if (!value.isNull()) content.set(field.key, std::move(value));
    }
    Json answer = outcome("accept");
    answer.set("content", std::move(content));
    co_return answer;
  }

  Json giveUp(std::string_view reason) const {
    call_.session.notice(call::Level::warning,
                         fmt::format("{} asked for input and got none, as {}. It asked: {}",
                                     source_, reason, message_));
    return unansweredForm();
  }

 private:
  static Json outcome(std::string_view action) { return {{"action", action}}; }

  Task<std::optional<std::string>> ask(std::string detail, std::vector<std::string> options) {
    const std::string text = fmt::format("{}\n{}", message_, detail);
    const std::string_view shown = utf8Prefix(trim(text), QuestionAsked::longestQuestion);
    const QuestionAsked asked{.callId = call_.id,
                              .question = std::string(shown.empty() ? "Go on?" : shown),
                              .options = std::move(options),
                              .source = source_};
    const events::QuestionResolved resolved = co_await call_.session.askUser(asked, stop_);
    co_return resolved.answer;
  }

  Task<bool> confirm(std::string detail, std::string yes) {
    const std::vector<std::string> options = {yes, "Decline"};
    const std::optional<std::string> answer = co_await ask(std::move(detail), options);
    const std::string said = asciiLower(trim(answer.value_or("")));
    co_return said == asciiLower(yes) || said == "yes" || said == "y";
  }

  /// Null if it is skipped, or the answers do not fit.
  Task<Json> askField(const Json::Member& field, bool required) {
    const Json& schema = field.value;
    const bool several = schema["type"] == "array";
    std::vector<std::string> options =
        labelsOfChoices(choicesOfField(several ? schema["items"] : schema));
    std::string text =
        shortLine(schema["title"].isString() ? schema["title"].text() : field.key, 100);
    if (schema.contains("description"))
      text += fmt::format(": {}", shortLine(schema["description"].text(), 500));
    if (several) text += " (separate several with commas)";
    text += required ? " (skip to decline)" : " (optional)";
    if (options.size() > QuestionAsked::mostOptions) {
      text += fmt::format("\nChoices: {}", join(options, ", "));
      options.clear();
    } else if (const Json& usual = schema["default"]; options.empty() && !usual.isNull()) {
      const std::string shown = usual.isString() ? usual.text() : usual.dump();
      if (isNumericField(schema)) {
        // As the first of a terminal's numbered options, it would be sent for an answer of 1.
        text += fmt::format("\nThe default is {}.", shortLine(shown, 190));
      } else if (!several && !shown.empty() && shortLine(shown, 190) == shown) {
        options.push_back(shown);
      }
    }

    std::string complaint;
    for (int tries = 0; tries < triesForAField; ++tries) {
      const std::optional<std::string> answer = co_await ask(complaint + text, options);
      if (!answer) break;
      try {
        co_return valueOfAnswer(schema, *answer);
      } catch (const Failure& failure) {
        complaint = fmt::format("{}\n", shortLine(failure.what(), 200));
      }
    }
    co_return Json();
  }

  const call::Call& call_;
  std::string source_;
  std::string message_;
  std::stop_token stop_;
};

}  // namespace

Json unansweredForm() { return {{"action", "cancel"}}; }

Json valueOfAnswer(const Json& schema, std::string_view answer) {
  Json value;
  if (schema["type"] == "array") {
    for (const std::string_view piece : split(answer, ','))
      value.push(listedValueOf(schema["items"], trim(piece)));
  } else {
    value = singleValueOf(schema, trim(answer));
  }
  const std::vector<protocol::SchemaIssue> issues = protocol::checkSchema(schema, value);
  if (!issues.empty()) throw Failure(Fault::invalidArguments, issues.front().message);
  return value;
}

Task<Json> askForForm(const call::Call& call, std::string source, Json params,
                      std::stop_token stop) {
  FormDialogue dialogue(call, std::move(source), params["message"].text(), std::move(stop));
  if (!call.session.canAskUser()) co_return dialogue.giveUp("nobody can answer a question here");
  if (params["mode"] == "url") co_return co_await dialogue.visit(params["url"].text());
  co_return co_await dialogue.fillIn(params["requestedSchema"]);
}

}  // namespace lockstep::extensions
