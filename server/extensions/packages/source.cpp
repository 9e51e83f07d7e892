#include "server/extensions/packages/source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "base/files.hpp"
#include "base/url.hpp"

namespace lockstep::extensions {
namespace {

constexpr size_t nowhere = std::string_view::npos;

/// As git tells "host:path" from a local path: by a colon before any slash.
bool isScpLike(std::string_view url) {
  return !Url::parse(url).scheme && url.find(':') < url.find('/');
}

size_t startOfPath(std::string_view url) {
  if (isScpLike(url)) return url.find(':');
  const Url parts = Url::parse(url, Url::Syntax::rawPassword);
  return parts.scheme ? url.size() - parts.rest.size() : 0;
}

/// An `@` before the path belongs to a user's name, and one as in `/@scope/` to a folder's.
size_t startOfRef(std::string_view text) {
  const auto opensFolder = [&](size_t at) {
    return (at == 0 || text[at - 1] == '/') && text.find('/', at) != nowhere;
  };
  size_t at = text.find('@', startOfPath(text));
  while (at != nowhere && opensFolder(at)) at = text.find('@', at + 1);
  return at;
}

}  // namespace

Source Source::parse(std::string_view text) {
  std::error_code error;
  const size_t at = std::filesystem::exists(text, error) ? nowhere : startOfRef(text);
  Source source{std::string(text.substr(0, at)),
                at == nowhere ? "" : std::string(text.substr(at + 1))};
  const std::string& url = source.url;
  const std::optional<std::string_view> scheme = Url::parse(url).scheme;
  const auto schemes = std::to_array<std::string_view>({"https", "http", "ssh", "git", "file"});
  const bool known = !scheme || std::ranges::find(schemes, *scheme) != schemes.end();
  const bool namesHelper = url.find("::") < url.find_first_of("/[");
  if (url.empty() || url.starts_with('-') || !known || namesHelper) {
    throw Failure(Fault::invalidArguments,
                  "Give a git URL (https, http, ssh, git or file), or the path of a repository.");
  }
  if (at != nowhere && (source.ref.empty() || source.ref.find_first_of("-+") == 0 ||
                        source.ref.find_first_of(" :*^~?[\\") != nowhere)) {
    throw Failure(Fault::invalidArguments, "After the `@`, give a branch, a tag or a commit.");
  }
  if (!scheme && !isScpLike(url)) {
    source.url = std::filesystem::weakly_canonical(std::filesystem::absolute(url), error);
  }
  return source;
}

std::string Source::remote() const {
  if (isScpLike(url)) return "ssh://" + url.substr(0, url.find(':'));
  return url.starts_with('/') || url.starts_with("file://") ? "" : url;
}

std::string Source::shown() const {
  const Url parts = Url::parse(url);
  if (!parts.isHttp()) return url;
  return fmt::format("{}://{}{}", parts.scheme.value_or(""), parts.hostAndPort, parts.rest);
}

std::string Source::stem() const {
  std::string_view name = url;
  for (const std::string_view ending : {"/", ".git", "/"}) {
    if (name.ends_with(ending)) name.remove_suffix(ending.size());
  }
  return std::string(name.substr(name.find_last_of("/:") + 1));
}

}  // namespace lockstep::extensions
