#pragma once

#include <string>
#include <vector>

#include "sandbox/network/hosts.hpp"
#include "server/call/tool.hpp"

namespace lockstep::tools {

/// An http or https URL that may be fetched.
struct WebAddress {
  std::string url;
  /// Its port is always set.
  sandbox::Endpoint endpoint;
  bool namesPort = false;

  /// Escapes spaces and what is not ASCII. Throws `invalidArguments`.
  static WebAddress parse(std::string_view url);
  /// Whether the host is `localhost`, or an address that is not the Internet's.
  bool isPlainlyPrivate() const;
};

struct Download {
  /// After redirects.
  std::string url;
  /// In lower case.
  std::string contentType;
  std::string body;
};

/// The hosts that a download may reach.
struct Reach {
  std::vector<std::string> hosts;
  bool allPublic = false;
};

/// A GET through an egress proxy of its own, so that the host list, the address rules and the log
/// of a command hold for it and for each redirect. Throws unless the answer is a success.
Task<Download> download(const call::Call& call, WebAddress address, Reach reach);

}  // namespace lockstep::tools
