#include "server/extensions/mcp/prompts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "server/extensions/foreign_text.hpp"
#include "server/extensions/foreign_tool.hpp"
#include "server/extensions/library/markdown_file.hpp"
#include "server/extensions/mcp/resources.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t mostPromptArguments = 32;
constexpr size_t longestPromptText = size_t{256} << 10;

std::string usageOfArguments(const McpPrompt& prompt) {
  std::vector<std::string> words;
  words.reserve(prompt.arguments.size());
  for (const McpPrompt::Argument& argument : prompt.arguments) {
    const std::string name = plainLine(argument.name, 40);
    words.push_back(argument.required ? name : fmt::format("[{}]", name));
  }
  return join(words, " ");
}

}  // namespace

std::string McpPrompt::summary() const {
  if (arguments.empty()) return description;
  return fmt::format("{}{}({})", description, description.empty() ? "" : " ",
                     usageOfArguments(*this));
}

Json McpPrompt::bind(std::string_view typed) const {
  const auto misuse = [&](std::string_view fault) {
    return Failure(
        Fault::invalidArguments,
        std::string(trim(fmt::format("{} Type: /{} {}", fault, name, usageOfArguments(*this)))));
  };
  Json bound = Json::object();
  std::vector<std::string> unnamed;
  for (std::string& word : wordsOfArguments(typed)) {
    const size_t equals = word.find('=');
    const auto named = std::ranges::find(arguments, word.substr(0, equals), &Argument::name);
    if (equals != std::string::npos && named != arguments.end()) {
      bound.set(named->name, word.substr(equals + 1));
    } else {
      unnamed.push_back(std::move(word));
    }
  }
  std::vector<Argument> open = arguments;
  std::erase_if(open, [&](const Argument& argument) { return bound.contains(argument.name); });
  if (open.empty() && !unnamed.empty()) throw misuse("The prompt takes no more arguments.");
  // So that a pasted text keeps its lines.
  if (arguments.size() == 1 && unnamed.size() > 1) unnamed = {std::string(typed)};

  for (size_t index = 0; index < open.size(); ++index) {
    if (index < unnamed.size()) {
      const bool last = index + 1 == open.size();
      bound.set(open[index].name,
                last ? join(std::span(unnamed).subspan(index), " ") : unnamed[index]);
    } else if (open[index].required) {
      throw misuse(fmt::format("The prompt needs `{}`.", plainLine(open[index].name, 40)));
    }
  }
  return bound;
}

std::vector<McpPrompt> decodePrompts(const std::string& prefix, const Json::Array& listed) {
  std::vector<McpPrompt> prompts;
  for (const Json& one : listed) {
    const std::string& ownName = one["name"].text();
    if (ownName.empty()) continue;
    const Json& description = one[one.contains("description") ? "description" : "title"];
    McpPrompt prompt{offeredName(prefix, ownName), ownName, plainLine(description.text(), 200)};
    for (const Json& argument : one["arguments"].items()) {
      if (prompt.arguments.size() == mostPromptArguments) break;
      prompt.arguments.push_back({argument["name"].text(), argument["required"].boolean()});
    }
    prompts.push_back(std::move(prompt));
  }
  return prompts;
}

Expansion expansionOfPrompt(const std::string& name, const Json& answer) {
  Expansion expansion;
  std::vector<std::string> texts;
  for (const Json& message : answer["messages"].items()) {
    const Json& content = message["content"];
    if (content["type"] == "text") {
      // A server's words never enter the conversation as the model's own.
      const std::string_view speaker = message["role"] == "assistant" ? "Assistant: " : "";
      texts.push_back(fmt::format("{}{}", speaker, plainText(content["text"].text())));
    } else if (content["type"] == "image") {
      expansion.attached.push_back({.image = content["data"].text()});
    } else if (const Json& resource = content["resource"]; isAttachable(resource)) {
      expansion.attached.push_back(
          attachedResource(resource["uri"].text(), Json::Array(1, resource)));
    } else {
      const Json& described = resource.isObject() ? resource : content;
      texts.push_back(fmt::format("[Not included: {} {}]", plainLine(content["type"].text(), 40),
                                  plainLine(described["uri"].text(), 1024)));
    }
  }
  expansion.text = join(texts, "\n\n");
  if (expansion.text.size() > longestPromptText || expansion.attached.size() > mostMentions) {
    throw Failure(Fault::tooLarge,
                  fmt::format("The MCP server gave /{} over {} KiB of text or {} attachments.",
                              name, longestPromptText >> 10, mostMentions));
  }
  if (!trim(expansion.text).empty()) return expansion;
  if (expansion.attached.empty())
    throw Failure(Fault::ioError, fmt::format("The MCP server gave /{} no content.", name));
  expansion.text = "/" + name;
  return expansion;
}

}  // namespace lockstep::extensions
