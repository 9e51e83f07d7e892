#include "server/journal/blobs.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "server/events/content.hpp"
#include "server/events/large_string.hpp"

namespace lockstep::journal {
namespace {

using events::LargeString;

template <typename Action>
void forEachChild(Json& value, const Action& action) {
  if (value.isArray()) {
    for (Json& item : value.editItems()) action(item);
  } else if (value.isObject()) {
    for (Json::Member& member : value.editMembers()) action(member.value);
  }
}

}  // namespace

void Blobs::extract(Json& value, std::vector<Path>& written) const {
  forEachChild(value, [&](Json& child) { extract(child, written); });
  // What only looks like a reference, as a model's arguments could, must not be taken for one.
  if (LargeString::in(value)) value.set("$literal", true);
  if (value.text().size() > LargeString::longestInline) moveHere(value, written);
  if (events::ContentPart::isImage(value)) moveHere(value.edit("data"), written);
}

void Blobs::moveHere(Json& value, std::vector<Path>& written) const {
  // As it will be sent, so that a reader can check the digest.
  const std::string text = toValidUtf8(value.text());
  const std::string digest = digestOf(text);
  if (!std::filesystem::exists(folder_ / digest)) {
    writePrivateFile(folder_ / digest, text, Durability::cached);
    written.push_back(folder_ / digest);
  }
  value = LargeString{digest, text.size()}.toJson();
}

void Blobs::restore(Json& value) const {
  if (const std::optional<LargeString> large = LargeString::in(value)) {
    if (std::optional<std::string> text = read(large->digest)) value = std::move(*text);
  } else {
    forEachChild(value, [this](Json& child) { restore(child); });
  }
}

std::optional<std::string> Blobs::read(const std::string& digest) const {
  if (!isDigest(digest)) return std::nullopt;
  std::optional<std::string> text = readFileIfPresent(folder_ / digest);
  if (text && digestOf(*text) != digest) return std::nullopt;
  return text;
}

bool namesBlobs(const Json& value) {
  return LargeString::in(value) || std::ranges::any_of(value.items(), namesBlobs) ||
         std::ranges::any_of(value.members(),
                             [](const Json::Member& member) { return namesBlobs(member.value); });
}

}  // namespace lockstep::journal
