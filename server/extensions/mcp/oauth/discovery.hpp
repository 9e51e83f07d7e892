#pragma once

#include "server/extensions/mcp/oauth/wire.hpp"
#include "server/extensions/spec.hpp"

namespace lockstep::extensions::oauth {

/// Who issues an MCP server's tokens.
struct Authority {
  /// What its tokens call the MCP server (RFC 8707).
  std::string resource;
  /// The scopes that the MCP server asks for.
  std::vector<std::string> scopes;
  /// The authorization server's metadata (RFC 8414). Its issuer and its PKCE have been checked.
  Json metadata;

  /// Whether that list of the metadata has the value.
  bool supports(std::string_view list, std::string_view value) const;
};

/// Throws if the server names no authorization server that is safe to use.
Task<Authority> discoverAuthority(Endpoints& endpoints, const ProgramSpec& spec,
                                  std::stop_token stop);

}  // namespace lockstep::extensions::oauth
