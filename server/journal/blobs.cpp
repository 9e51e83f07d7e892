#include "server/journal/blobs.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"

namespace lockstep::journal {
namespace {

bool isReference(const Json& value) {
  return value.members().size() == 2 && value.contains("$blob");
}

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
  if (isReference(value)) value.set("$literal", true);
  if (value.text().size() <= inlineLimit) return;
  // As it will be sent, so that a reader can check the digest.
  const std::string text = toValidUtf8(value.text());
  const std::string digest = digestOf(text);
  if (!std::filesystem::exists(folder_ / digest)) {
    writePrivateFile(folder_ / digest, text, Durability::cached);
    written.push_back(folder_ / digest);
  }
  value = Json{{"$blob", digest}, {"size", text.size()}};
}

void Blobs::restore(Json& value) const {
  if (isReference(value)) {
    if (std::optional<std::string> text = read(value["$blob"].text())) value = std::move(*text);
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

}  // namespace lockstep::journal
