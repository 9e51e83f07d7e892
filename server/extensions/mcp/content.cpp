#include "server/extensions/mcp/content.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/foreign_tool.hpp"
#include "server/media/image.hpp"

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
    item.set("omitted", "Only text and images are passed on.");
  }
  return item;
}

/// Null unless the item is an image, or a resource that holds one.
const Json* imageDataIn(const Json& given) {
  if (given["type"] == "image") return &given["data"];
  const Json& resource = given["resource"];
  return resource["mimeType"].text().starts_with("image/") ? resource.find("blob") : nullptr;
}

/// Servers spell `structuredContent` out again as text, for older clients. Some wrap a value that
/// is not an object as `{"result": …}`, and give a list one text for each item.
bool repeatsStructured(const Json& item, const Json& structured) {
  if (item["type"] != "text" || structured.isNull()) return false;
  const Json& text = item["text"];
  const Json parsed = Json::tryParse(text.text()).value_or(text);
  if (parsed == structured) return true;
  const Json* wrapped = structured.members().size() == 1 ? structured.find("result") : nullptr;
  const auto same = [&](const Json& value) { return value == text || value == parsed; };
  return wrapped != nullptr && (same(*wrapped) || std::ranges::any_of(wrapped->items(), same));
}

}  // namespace

Json fieldsOfMcpResult(const Json& answer) {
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

Task<call::Result> resultOfMcpCall(Json answer, std::stop_token stop) {
  const auto readFields = [&] { return fieldsOfMcpResult(answer); };
  Json fields = co_await async::offload(readFields);
  Json::Array& items = fields.edit("content").editItems();
  events::Content images;
  size_t count = 0;
  for (size_t index = 0; index < items.size(); ++index) {
    const Json* data = imageDataIn(answer["content"].item(index));
    if (data == nullptr) continue;
    try {
      if (++count > media::mostImages)
        throw Failure(Fault::tooLarge,
                      fmt::format("A result may have {} images.", media::mostImages));
      const std::string name = std::to_string(count);
      events::ContentPart image = co_await media::prepareBase64Image(name, data->text(), stop);
      media::describeImage(image, items[index]);
      items[index].set("omitted", "The image is passed on beside this result.");
      images.push_back(std::move(image));
    } catch (const Failure& failure) {
      async::throwIfCancelled(stop);
      items[index].set("omitted", failure.what());
    }
  }
  // Programs get both forms, as they may read either. The model pays for each.
  Json shown = fields;
  const auto dropRepeats = [&] {
    return std::erase_if(shown.edit("content").editItems(), [&](const Json& item) {
      return repeatsStructured(item, fields["structuredContent"]);
    });
  };
  const size_t repeats =
      co_await async::offloadIf(shown["content"].items().size() > 1, dropRepeats);
  if (!images.empty() || repeats > 0) images.insert(images.begin(), {.text = shown.dump()});
  co_return call::Result(std::move(fields), std::move(images));
}

}  // namespace lockstep::extensions
