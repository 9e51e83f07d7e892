#include "server/extensions/mcp/content.hpp"

#include "base/text.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/foreign_tool.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t longestContentLabel = 1024;

/// An embedded resource has its members one level down.
Json contentItem(const Json& given, size_t room, bool& truncated) {
  const Json& source = given["type"] == "resource" ? given["resource"] : given;
  Json item{{"type", plainLine(given["type"].text(), 40)}};
  for (const std::string_view key : {"uri", "name", "description", "mimeType"}) {
    if (source[key].isString()) item.set(key, plainText(source[key].text(), longestContentLabel));
  }
  if (source["text"].isString()) {
    truncated = truncated || source["text"].text().size() > room;
    item.set("text", plainText(source["text"].text(), room));
  } else if (source.contains("data") || source.contains("blob")) {
    item.set("omitted", "Only text is passed on.");
  }
  return item;
}

}  // namespace

Json resultOfMcpCall(const Json& answer) {
  Json content = Json::array();
  size_t room = maxForeignResultBytes;
  bool truncated = false;
  for (const Json& given : answer["content"].items()) {
    if (room == 0) {
      truncated = true;
      break;
    }
    Json item = contentItem(given, room, truncated);
    room -= std::min(room, item.dump().size());
    content.push(std::move(item));
  }

  if (answer["isError"].boolean()) {
    std::vector<std::string> texts;
    for (const Json& item : content.items()) {
      if (item.contains("text")) texts.push_back(item["text"].text());
    }
    throw Failure(Fault::ioError, "The tool reported an error. " + join(texts, "\n"));
  }
  Json result{{"content", std::move(content)}};
  if (Json structured = answer["structuredContent"]; !structured.isNull()) {
    const bool fits = structured.dump().size() <= room;
    truncated = truncated || !fits;
    if (fits) makePlain(structured);
    if (fits) result.set("structuredContent", std::move(structured));
  }
  result.set("truncated", truncated);
  return result;
}

}  // namespace lockstep::extensions
