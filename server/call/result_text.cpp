#include "server/call/result_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace lockstep::call {
namespace {

bool saysNothing(const Json& value) {
  return value.isNull() || value == false || value == "" || value == Json::array();
}

std::string valueAsText(const Json& value) {
  if (value.isString()) return value.text();
  if (!value.isArray() || !std::ranges::all_of(value.items(), &Json::isString)) return value.dump();
  std::vector<std::string> items;
  items.reserve(value.items().size());
  for (const Json& item : value.items()) items.push_back(item.text());
  return join(items, ", ");
}

}  // namespace

ResultText::ResultText(Json result)
    : failed_(!result["ok"].boolean()), members_(std::move(result)) {
  members_.erase("ok");
  if (!failed_) return;
  const Json beside = std::exchange(members_, Json(members_["error"]));
  for (const auto& [name, value] : beside.members()) {
    if (name != "error") members_.set(name, value);
  }
  const Json code = take("code");
  add(fmt::format("Error ({}): {}", code.text(), take("message").text()));
}

Json ResultText::take(std::string_view name) {
  if (!members_.contains(name)) return {};
  Json value = std::move(members_.edit(name));
  members_.erase(name);
  return value;
}

void ResultText::add(std::string_view lines) {
  if (lines.empty()) return;
  if (!text_.empty() && !text_.ends_with('\n')) text_ += '\n';
  text_ += lines;
}

void ResultText::remark(std::string_view words) { add(fmt::format("[{}]", words)); }

void ResultText::addMembers(const Json& object) {
  for (const auto& [name, value] : object.members()) {
    if (saysNothing(value)) continue;
    const std::string text = valueAsText(value);
    if (name == "notes" && value.isArray()) {
      for (const Json& note : value.items()) remark(valueAsText(note));
    } else if (name == "note" || name == "hint" || name == "warning") {
      remark(text);
    } else if (text.find('\n') != std::string::npos) {
      remark(name + ":");
      add(text);
    } else {
      remark(fmt::format("{}: {}", name, text));
    }
  }
}

std::string ResultText::finish() && {
  addMembers(members_);
  return text_.empty() ? "[Done.]" : std::move(text_);
}

}  // namespace lockstep::call
