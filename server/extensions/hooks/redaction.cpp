#include "server/extensions/hooks/redaction.hpp"

#include <algorithm>
#include <utility>

#include "server/secrets/redactor.hpp"

namespace lockstep::extensions {
namespace {

/// Finds every occurrence before replacing any: they may overlap, or occur in "[redacted]" itself.
void hideTexts(std::string& text, const std::vector<std::string>& texts) {
  std::vector<bool> hidden;
  for (const std::string& secret : texts) {
    if (secret.empty()) continue;
    size_t marked = 0;
    for (size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 1)) {
      hidden.resize(text.size());
      for (marked = std::max(marked, at); marked < at + secret.size(); ++marked)
        hidden[marked] = true;
    }
  }
  if (hidden.empty()) return;
  std::string shown;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!hidden[at]) {
      shown += text[at];
    } else if (at == 0 || !hidden[at - 1]) {
      shown += secrets::redactionMark;
    }
  }
  text = std::move(shown);
}

void hideWithin(Json& value, const std::vector<std::string>& texts, bool inNames) {
  if (value.isString()) {
    hideTexts(value.editText(), texts);
  } else if (value.isArray()) {
    for (Json& item : value.editItems()) hideWithin(item, texts, inNames);
  } else if (value.isObject()) {
    for (auto& [key, member] : value.editMembers()) {
      if (inNames) hideTexts(key, texts);
      // Member names are ours, and must stay, except inside `structuredContent`.
      hideWithin(member, texts, inNames || key == "structuredContent");
    }
  }
}

}  // namespace

void redactResult(Json& result, const std::vector<std::string>& texts) {
  const Json code = result["error"]["code"];
  hideWithin(result, texts, false);
  if (!code.isNull()) result.edit("error").set("code", code);
}

}  // namespace lockstep::extensions
