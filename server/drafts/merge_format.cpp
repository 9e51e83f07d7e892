#include "server/drafts/merge_format.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"

namespace lockstep::drafts {
namespace {

constexpr int64_t mergeFormat = 1;

}  // namespace

std::string withMergeFormat(Json record) { return record.set("format", mergeFormat).dump(); }

std::optional<Json> readMergeRecord(const Path& file) {
  std::optional<Json> record = Json::tryParse(readFileIfPresent(file).value_or(""));
  const int64_t format = record ? (*record)["format"].integer() : 0;
  if (format > mergeFormat) {
    throw Failure(
        Fault::unsupported,
        fmt::format("{} was written by a newer Lockstep. Upgrade to go on with that draft.",
                    file.string()));
  }
  if (format != mergeFormat) return std::nullopt;
  return record;
}

}  // namespace lockstep::drafts
