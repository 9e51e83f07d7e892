#include "server/edits/encodings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/documents/translation.hpp"
#include "workspace/patch/convention.hpp"

namespace lockstep::edits {
namespace {

std::set<std::string_view> charactersBeyondAscii(std::string_view bytes) {
  std::set<std::string_view> characters;
  while (!bytes.empty()) {
    const size_t length = utf8CharacterLength(bytes);
    if (length > 1) characters.insert(bytes.substr(0, length));
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return characters;
}

bool hasWideBom(std::string_view bytes) { return !workspace::Decoded(bytes).charset().empty(); }

}  // namespace

bool bypassesBuffer(const workspace::FileState& state, std::string_view after) {
  const std::string_view before = workspace::bytesIn(state.content).value_or("");
  const auto isEncoded = [&](std::string_view bytes) {
    return !workspace::isUtf8Text(bytes) &&
           !workspace::decodeFile(state.path, bytes).charset().empty();
  };
  return !state.dirty && !hasWideBom(before) && (isEncoded(before) || isEncoded(after));
}

void requireEncodable(const workspace::FileState& state, std::string_view before,
                      std::string_view after) {
  if (state.source == workspace::Source::disk || !state.document) {
    workspace::requireOneEncoding(state.path, before, after);
    return;
  }
  const std::string_view disk = workspace::bytesIn(state.disk.content).value_or("");
  if (workspace::isAscii(after) || hasWideBom(disk)) return;
  const workspace::Decoded named = workspace::decodeFile(state.path, disk);
  if (named.charset().empty() && workspace::isUtf8Text(disk)) return;

  const bool latin1 = workspace::showsLatin1(*state.document);
  const std::string shown = state.document->text.toString().append(before);
  const std::set<std::string_view> present = charactersBeyondAscii(shown);
  for (const std::string_view character : charactersBeyondAscii(after)) {
    if (present.contains(character)) continue;
    named.encode(std::string(character), state.path.name);
    if (latin1 ? character <= "\u00FF" : !named.charset().empty()) continue;
    throw Failure(
        Fault::unsupported,
        fmt::format("{} is open in the editor as {} \"{}\". Use another character, or an escape. "
                    "Or ask the user to save the file, and to name its encoding as `charset` in "
                    ".editorconfig.",
                    state.path.name,
                    latin1 ? "Latin-1, which has no" : "an unknown encoding, which may have no",
                    character));
  }
}

}  // namespace lockstep::edits
