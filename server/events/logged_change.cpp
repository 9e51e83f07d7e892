#include "server/events/logged_change.hpp"

#include <fmt/format.h>

#include <charconv>

#include "workspace/checkpoints/version.hpp"

namespace lockstep::events {
namespace {

LoggedChange::Side decodeSide(const Json& digest, const Json& mode, const Json& id) {
  LoggedChange::Side side{.exists = digest.isString() || id.isString(), .id = id.text()};
  if (digest.isString()) side.digest = digest.text();
  const std::string& octal = mode.text();
  std::from_chars(octal.data(), octal.data() + octal.size(), side.mode, 8);
  return side;
}

}  // namespace

LoggedChange::Side LoggedChange::Side::of(const std::optional<workspace::Content>& content) {
  if (!content) return {};
  Side side{.exists = true, .digest = content->digest()};
  if (content->symlink) {
    side.mode = checkpoints::linkMode;
  } else if (content->mode) {
    side.mode = checkpoints::fileType | *content->mode;
  }
  return side;
}

LoggedChange LoggedChange::fromJson(const Json& json) {
  LoggedChange change{json["path"].text(),
                      decodeSide(json["before"], json["beforeMode"], json["beforeId"]),
                      decodeSide(json["after"], json["afterMode"], json["afterId"])};
  if (json.contains("from")) change.from = json["from"].text();
  if (json.contains("notKept")) {
    change.notKept = json["notKept"].text();
    change.before.exists = json["change"].text() != "created";
    change.after.exists = json["change"].text() != "deleted";
  }
  return change;
}

Json LoggedChange::toJson() const {
  Json json{{"path", path}, {"before", before.digest}, {"after", after.digest}};
  if (before.mode != 0) json.set("beforeMode", fmt::format("{:o}", before.mode));
  if (after.mode != 0) json.set("afterMode", fmt::format("{:o}", after.mode));
  json.setIfPresent("from", from);
  if (!before.id.empty()) json.set("beforeId", before.id);
  if (!after.id.empty()) json.set("afterId", after.id);
  json.setIfPresent("notKept", notKept);
  if (notKept || hasIds()) json.set("change", verb());
  return json;
}

}  // namespace lockstep::events
