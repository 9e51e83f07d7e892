#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// The parts of `scheme://user:password@host:port/path?query`, as written. They are views of the
/// text that was parsed. Nothing is checked here: each caller knows which parts it can accept.
struct Url {
  enum class Syntax {
    standard,
    /// Only a slash ends the authority, since people leave `?` and `#` in a password unescaped.
    rawPassword,
  };

  /// Nothing if the text has no `://`. It is then read as if it began with the authority.
  std::optional<std::string_view> scheme;
  /// The user name and password, if there is an `@`.
  std::optional<std::string_view> userInfo;
  /// Holds no credentials, so it is safe to show.
  std::string_view hostAndPort;
  /// The path, query and fragment.
  std::string_view rest;

  static Url parse(std::string_view text, Syntax syntax = Syntax::standard);

  /// Whether the scheme is `http` or `https`, in lower case.
  bool isHttp() const { return scheme == "http" || scheme == "https"; }
  /// Whether the host is this machine.
  bool isLoopback() const;
};

/// A `%` that two hex digits do not follow stays as it is.
std::string percentDecoded(std::string_view text);
/// Escapes spaces and all that is not ASCII, as a browser does with a path that is typed into it.
std::string withUrlEscapes(std::string_view text);

}  // namespace lockstep
