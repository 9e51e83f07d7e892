#include "server/policy/grants.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "protocol/json_reader.hpp"

namespace lockstep::policy {
namespace {

constexpr int64_t grantsFormat = 1;

}  // namespace

std::vector<std::string> Grants::readLasting() const {
  const std::optional<std::string> text = readFileIfPresent(file_);
  if (!text) return {};
  try {
    const Json stored = Json::parse(*text, Json::Dialect::relaxed);
    JsonReader(stored)["format"].integer(1, grantsFormat);
    return JsonReader(stored)["grants"].optionalTexts();
  } catch (const Failure& failure) {
    throw Failure(Fault::ioError,
                  fmt::format("{} is damaged or from a newer Lockstep ({}). Mend or delete it.",
                              file_.string(), failure.what()));
  }
}

bool Grants::has(const std::string& grant) const {
  return session_.contains(grant) || std::ranges::binary_search(all(), grant);
}

std::vector<std::string> Grants::all() const {
  std::set<std::string> found = session_;
  try {
    const std::vector<std::string> lasting = readLasting();
    found.insert(lasting.begin(), lasting.end());
  } catch (const Failure&) {
    // A file that cannot be read grants nothing, and the user is asked.
    return {session_.begin(), session_.end()};
  }
  return {found.begin(), found.end()};
}

void Grants::addForSession(const std::vector<std::string>& grants) {
  session_.insert(grants.begin(), grants.end());
}

void Grants::addForGood(const std::vector<std::string>& grants) const {
  std::vector<std::string> lasting = readLasting();
  for (const std::string& grant : grants) {
    if (std::find(lasting.begin(), lasting.end(), grant) == lasting.end()) lasting.push_back(grant);
  }
  const Json stored{{"format", grantsFormat}, {"grants", lasting}};
  writePrivateFile(file_, stored.dumpIndented() + "\n", Durability::synced);
}

}  // namespace lockstep::policy
