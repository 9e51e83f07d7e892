// What a repository brings along: its own settings files, and what its commands print.

#include <algorithm>

#include "base/text.hpp"
#include "sandbox/network/hosts.hpp"
#include "server/commands/access.hpp"
#include "server/commands/hints.hpp"
#include "server/config/amend.hpp"
#include "server/secrets/redactor.hpp"
#include "server/secrets/values.hpp"
#include "tests/fuzz/targets.hpp"
#include "workspace/git/index_file.hpp"
#include "workspace/patch/editor_config.hpp"
#include "workspace/paths/sensitive.hpp"
#include "workspace/scan/ignore_file.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::fuzz {
namespace {

std::string asSavedOnWindows(std::string_view text) {
  return std::string(utf8Bom) + workspace::withEndings(workspace::withoutBom(text), "\r\n");
}

/// A project with one of everything that a hint can name. None of it need exist.
commands::LaunchPlan planOfProject(const Path& root, bool sharedLoopback) {
  commands::LaunchPlan view;
  view.policy.roots = {root};
  view.policy.protectedPaths = {root / ".git", root / ".vscode", root / "typed.c"};
  view.policy.hidden = {root / ".env"};
  view.guarantees = {.writesConfined = true,
                     .gitProtected = true,
                     .networkBlocked = true,
                     .sharedLoopback = sharedLoopback};
  view.gitFolders = {root / ".git"};
  view.masks = {{root / ".env"}};
  view.unsaved = {root / "typed.c"};
  return view;
}

}  // namespace

void ignore(std::string_view input) {
  using workspace::IgnoreFile;
  const auto [first, second, path] = parts<3>(input);
  const std::string earlier = std::string(first) + "\n";
  const std::string later = "\n" + std::string(second);
  for (const bool isFolder : {false, true}) {
    const std::optional<bool> ignored = IgnoreFile(earlier).ignores(path, isFolder);
    const std::optional<bool> overruled = IgnoreFile(later).ignores(path, isFolder);
    require(IgnoreFile(asSavedOnWindows(earlier)).ignores(path, isFolder) == ignored);
    require(IgnoreFile(earlier + later).ignores(path, isFolder) ==
            (overruled ? overruled : ignored));
  }
}

void editorconfig(std::string_view input) {
  using workspace::EditorConfig;
  const auto [text, path] = parts<2>(input);
  const EditorConfig config = EditorConfig::parse(text, path);
  const EditorConfig resaved = EditorConfig::parse(asSavedOnWindows(text), path);
  require(resaved.endOfLine == config.endOfLine && resaved.isRoot == config.isRoot);
  const EditorConfig overruled =
      EditorConfig::parse(std::string(text) + "\n[*]\nend_of_line = cr\nroot = true", path);
  require(overruled.endOfLine == "cr" && overruled.isRoot == config.isRoot);
}

void settingsEdit(std::string_view input) {
  const auto parse = [](std::string_view text) {
    return Json::parse(workspace::withoutBom(text), Json::Dialect::relaxed);
  };
  Json expected = parse(input);
  if (!expected.isObject()) return;
  expected.edit("providers").set("new", "value");
  require(accepts([&] {
    require(parse(config::amended(input, {{"providers", "new"}, "value"})) == expected);
  }));
}

void gitIndex(std::string_view input) {
  // The file is binary, so it takes more than a form feed to mark where the shared part starts.
  constexpr std::string_view mark = "\nshared\n";
  const std::string_view own = input.substr(0, input.find(mark));
  const auto shared = [&](const std::string& name) {
    require(name.find('/') == std::string::npos);
    return std::string(input.substr(std::min(own.size() + mark.size(), input.size())));
  };
  for (const git::HashKind hash : {git::HashKind::sha1, git::HashKind::sha256}) {
    accepts([&] {
      require(std::ranges::is_sorted(git::parseIndexFile(own, hash, shared), {},
                                     &git::IndexEntry::path));
    });
  }
}

void hints(std::string_view input) {
  const Path root = "/nonexistent/project";
  static const workspace::Roots roots({root});
  // It exists everywhere, so only being off limits keeps it out of a hint.
  const std::vector<Path> offLimits = {"/var"};
  const auto [command, output] = parts<2>(input);
  const std::string valid = toValidUtf8(output);
  for (const bool sharedLoopback : {false, true}) {
    const commands::LaunchPlan view = planOfProject(root, sharedLoopback);
    const auto [hint, notes] = commands::explain(
        {view, roots, command, root, valid, /*failed=*/true, offLimits, "/nonexistent/home"});
    if (!hint) continue;
    // A model will ask for just what is suggested, so that must not be refused.
    const events::Permissions& wanted = hint->permissions;
    require(accepts([&] { const sandbox::HostList hosts(wanted.hosts); }));
    for (const auto* names : {&wanted.read, &wanted.write, &wanted.save}) {
      require(std::ranges::none_of(*names, [&](const std::string& name) {
        return name.empty() || name.find('\0') != std::string::npos ||
               commands::withinAny(root / name, offLimits);
      }));
    }
  }
}

void secretValues(std::string_view input) {
  const std::vector<std::string> values = secrets::valuesInFile(input);
  secrets::Redactor redactor;
  redactor.learn(values);
  for (const std::string& value : values) {
    require(redactor.redacted(value) == secrets::redactionMark);
    secrets::RedactingStream stream(redactor);
    const size_t cut = input.size() % value.size();
    std::string shown = stream.feed(value.substr(0, cut));
    shown += stream.feed(value.substr(cut));
    require(shown + stream.finish() == secrets::redactionMark);
  }
  require(redactor.settledLength(input) <= input.size());
  secrets::valuesInVariable("TOKEN", input);
  // An editor's copy of a sensitive file is sensitive too.
  const workspace::SensitivePaths sensitive;
  require(!sensitive.isCertain(input) || sensitive.isCertain(std::string(input) + "~"));
  workspace::SensitivePaths::isSuspect(input);
  require(secrets::withoutCredentialLines(input).size() <= input.size());
  for (const std::string& name : secrets::variableNames(input)) {
    require(input.find(name) != std::string_view::npos);
  }
}

}  // namespace lockstep::fuzz
