#include "server/front/lsp/initialize_params.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "protocol/lsp_types.hpp"

namespace lockstep::lsp {
namespace {

/// In the order of `workspace::Encoding`.
constexpr std::array<std::string_view, 3> encodingNames = {"utf-8", "utf-16", "utf-32"};

}  // namespace

std::vector<Path> foldersIn(const JsonReader& list) {
  std::vector<Path> folders;
  for (const JsonReader& folder : list.optionalItems()) {
    if (const auto path = protocol::pathOfUri(folder["uri"].text())) folders.push_back(*path);
  }
  return folders;
}

std::vector<Path> rootsIn(const JsonReader& params) {
  std::vector<Path> roots = foldersIn(params["workspaceFolders"]);
  if (!roots.empty()) return roots;
  std::optional<Path> root = params["rootPath"].optionalText();
  if (params["rootUri"].present()) root = protocol::pathOfUri(params["rootUri"].text());
  if (root && root->is_absolute()) roots.push_back(*root);
  return roots;
}

workspace::Counting countingOf(const Json& initializeParams) {
  workspace::Counting counting;
  const Json& capabilities = initializeParams["capabilities"];
  for (const Json& offered : capabilities["general"]["positionEncodings"].items()) {
    const auto* known = std::find(encodingNames.begin(), encodingNames.end(), offered.text());
    if (known == encodingNames.end()) continue;
    counting.encoding = static_cast<workspace::Encoding>(known - encodingNames.begin());
    break;
  }
  // LSP has no capability for either of these habits.
  const std::string client = asciiLower(initializeParams["clientInfo"]["name"].text());
  const auto is = [&](std::string_view name) { return client.find(name) != std::string::npos; };
  counting.impliedFinalNewline = is("neovim") || is("nvim");
  counting.crEndsLine = !is("vim") && !is("emacs") && !is("eglot") && !is("helix");
  return counting;
}

std::string_view encodingName(workspace::Encoding encoding) {
  return encodingNames.at(static_cast<size_t>(encoding));
}

}  // namespace lockstep::lsp
