#pragma once

#include <string>
#include <vector>

#include "protocol/json.hpp"
#include "server/extensions/expansion.hpp"

namespace lockstep::extensions {

inline constexpr size_t mostResources = 500;
inline constexpr size_t mostMentions = 200;

/// Adds the address of each `@SERVER:URI` that starts a word, once, up to `mostMentions` in all.
void findMentions(std::string_view text, const std::string& server,
                  std::vector<std::string>& addresses);

/// Whether one item of a resource's `contents` is text or an image.
bool isAttachable(const Json& content);
/// All its texts, or else its first image. Throws `unsupported` if it has neither.
Attached attachedResource(const std::string& name, const Json::Array& contents);
/// Those that `findMentions` would find again.
std::vector<ResourceSummary> summariseResources(const std::string& server,
                                                const Json::Array& listed);
/// One line for each resource, starting with `@`, `prefix` and its URI.
Attached attachedResourceList(const std::string& prefix, const Json::Array& listed);

}  // namespace lockstep::extensions
