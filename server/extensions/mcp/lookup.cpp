#include "server/extensions/mcp/lookup.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace lockstep::extensions {
namespace {

Task<> tryListing(McpServer& server, Task<> (McpServer::*refresh)(std::stop_token),
                  std::stop_token stop) {
  try {
    if (!server.everStarted() && !server.failure()) server.start();
    co_await server.awaitStart(stop);
    if (server.everStarted()) co_await (server.*refresh)(stop);
  } catch (const Failure&) {
    // A turn tells the user of a server that is down, and so does its prompt's full name.
    co_return;
  }
}

Task<Expansion> expandPromptOf(McpServer& server, std::string name, std::string arguments,
                               std::stop_token stop) {
  co_await server.ensureStarted(stop);
  co_await server.refreshPrompts(stop);
  std::vector<std::string> known;
  for (const McpPrompt& prompt : server.prompts()) {
    if (prompt.name == name) co_return co_await server.getPrompt(prompt, arguments, stop);
    known.push_back("/" + prompt.name);
  }
  throw Failure(Fault::notFound,
                fmt::format("{} has no prompt /{}. It has: {}.", server.spec().label(),
                            firstLine(name, 80), known.empty() ? "none" : join(known, ", ")));
}

}  // namespace

Task<> gatherPrompts(std::vector<McpServer*> servers, async::Duration patience,
                     std::stop_token stop) {
  const async::Deadline limit(stop, patience);
  async::TaskGroup listing;
  for (McpServer* server : servers)
    listing.spawn(tryListing(*server, &McpServer::refreshPrompts, limit.token()));
  co_await listing.join();
  async::throwIfCancelled(stop);
}

Task<> gatherResources(std::vector<McpServer*> servers, std::stop_token stop) {
  async::TaskGroup listing;
  for (McpServer* server : servers)
    listing.spawn(tryListing(*server, &McpServer::refreshResources, stop));
  co_await listing.join();
}

Task<std::optional<Expansion>> expandMcpPrompt(std::vector<McpServer*> servers, std::string name,
                                               std::string arguments, std::stop_token stop) {
  for (McpServer* server : servers) {
    if (name.starts_with(server->spec().toolPrefix()))
      co_return co_await expandPromptOf(*server, name, arguments, stop);
  }
  std::erase_if(servers, [](const McpServer* server) { return !server->everStarted(); });
  co_await gatherPrompts(servers, std::chrono::seconds(10), stop);
  McpServer* owner = nullptr;
  std::vector<std::string> fullNames;
  for (McpServer* server : servers) {
    for (const McpPrompt& prompt : server->prompts()) {
      if (prompt.ownName != name) continue;
      owner = server;
      fullNames.push_back(prompt.name);
    }
  }
  if (owner == nullptr) co_return std::nullopt;
  if (fullNames.size() > 1) {
    throw Failure(Fault::ambiguous, fmt::format("Several MCP servers have that prompt. Type /{}.",
                                                join(fullNames, " or /")));
  }
  co_return co_await expandPromptOf(*owner, fullNames.front(), arguments, stop);
}

Task<Attached> readMcpResource(std::vector<McpServer*> servers, std::string address,
                               std::stop_token stop) {
  for (McpServer* server : servers) {
    const std::string start = fmt::format("{}{}:", resourceScheme, server->spec().name);
    if (address.starts_with(start))
      co_return co_await server->readResource(address.substr(start.size()), stop);
  }
  throw Failure(Fault::notFound, "It names none of the MCP servers. Write mcp:SERVER:URI.");
}

}  // namespace lockstep::extensions
