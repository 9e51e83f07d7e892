#include "server/extensions/mcp/resources.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/base64.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/extensions/foreign_text.hpp"

namespace lockstep::extensions {
namespace {

/// Servers that read files send text as a `blob` too.
std::optional<std::string> textOfResource(const Json& content) {
  if (content["text"].isString()) return content["text"].text();
  if (!content["blob"].isString() || content["mimeType"].text().starts_with("image/"))
    return std::nullopt;
  std::optional<std::string> bytes = fromBase64(content["blob"].text());
  if (!bytes || !isValidUtf8(*bytes) || bytes->find('\0') != std::string::npos) return std::nullopt;
  return bytes;
}

bool isImageResource(const Json& content) {
  return content["blob"].isString() && content["mimeType"].text().starts_with("image/");
}

}  // namespace

void findMentions(std::string_view text, const std::string& server,
                  std::vector<std::string>& addresses) {
  constexpr std::string_view spaces = " \t\r\n";
  constexpr std::string_view openers = "([\"";
  constexpr std::string_view closers = ")]\"";
  const std::string start = fmt::format("@{}:", server);
  for (size_t at = text.find(start); at != std::string_view::npos; at = text.find(start, at + 1)) {
    if (addresses.size() >= mostMentions) return;
    const char before = at > 0 ? text[at - 1] : ' ';
    const size_t opener = openers.find(before);
    if (opener == std::string_view::npos && spaces.find(before) == std::string_view::npos) continue;
    std::string_view uri = text.substr(at + start.size());
    uri = uri.substr(0, uri.find_first_of(spaces));
    if (opener != std::string_view::npos) uri = uri.substr(0, uri.rfind(closers[opener]));
    // The punctuation of the sentence around it.
    uri = uri.substr(0, uri.find_last_not_of(".,;:!?") + 1);
    std::string address = fmt::format("{}{}:{}", resourceScheme, server, uri);
    if (std::ranges::find(addresses, address) == addresses.end())
      addresses.push_back(std::move(address));
  }
}

bool isAttachable(const Json& content) {
  return isImageResource(content) || textOfResource(content).has_value();
}

Attached attachedResource(const std::string& name, const Json::Array& contents) {
  std::vector<std::string> texts;
  for (const Json& content : contents) {
    if (const auto text = textOfResource(content)) texts.push_back(plainText(*text));
  }
  if (!texts.empty()) return {.name = plainLine(name, 200), .text = join(texts, "\n\n")};
  const auto image = std::ranges::find_if(contents, isImageResource);
  if (image == contents.end())
    throw Failure(Fault::unsupported, "The resource has neither text nor an image.");
  return {.name = plainLine(name, 200), .image = (*image)["blob"].text()};
}

std::vector<ResourceSummary> summariseResources(const std::string& server,
                                                const Json::Array& listed) {
  std::vector<ResourceSummary> summaries;
  for (const Json& resource : listed) {
    const std::string& uri = resource["uri"].text();
    if (uri.empty() || uri != plainLine(uri, 1024) || uri.find(' ') != std::string::npos) continue;
    summaries.push_back(
        {fmt::format("{}:{}", server, uri), plainLine(resource["name"].text(), 200)});
  }
  return summaries;
}

Attached attachedResourceList(const std::string& prefix, const Json::Array& listed) {
  std::string text = listed.empty() ? "The server lists no resources." : "";
  for (const Json& resource : listed) {
    const Json& about = resource[resource.contains("description") ? "description" : "name"];
    text += fmt::format("@{}{}  {}\n", prefix, plainLine(resource["uri"].text(), 1024),
                        plainLine(about.text(), 200));
  }
  return {.name = prefix, .text = std::move(text)};
}

}  // namespace lockstep::extensions
