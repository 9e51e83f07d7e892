#include "server/events/event.hpp"

#include <fmt/format.h>

#include <ctime>

namespace lockstep::events {

std::string Event::encode() const {
  std::string text = fmt::format(R"({{"seq":{},"time":"{}","type":)", seq, time);
  Json::quoteTo(text, type);
  if (!turnId.empty()) Json::quoteTo(text += R"(,"turnId":)", turnId);
  data.dumpTo(text += R"(,"data":)");
  return text += '}';
}

Json Event::toJson() && {
  Json value{{"seq", seq}, {"time", time}, {"type", type}};
  if (!turnId.empty()) value.set("turnId", turnId);
  value.set("data", std::move(data));
  return value;
}

Event Event::decode(std::string_view text) { return fromJson(Json::parse(text)); }

Event Event::fromJson(Json value) {
  return {value["seq"].integer(), value["time"].text(), value["type"].text(),
          value["turnId"].text(), std::move(value.edit("data"))};
}

std::string formatTime(std::chrono::system_clock::time_point time) {
  const auto milliseconds =
      std::chrono::duration_cast<std::chrono::milliseconds>(time.time_since_epoch()).count();
  const std::time_t seconds = milliseconds / 1000;
  std::tm utc{};
  ::gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     milliseconds % 1000);
}

}  // namespace lockstep::events
