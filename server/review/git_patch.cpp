#include "server/review/git_patch.hpp"

#include <fmt/format.h>

#include <map>
#include <set>
#include <utility>

#include "server/review/turn_changes.hpp"
#include "workspace/text/diff.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::review {
namespace {

/// Git knows only three modes.
const char* gitModeOf(const workspace::Content& content) {
  if (content.symlink) return "120000";
  return (content.mode.value_or(0) & 0100U) != 0 ? "100755" : "100644";
}

std::string gitQuoted(const std::string& name) {
  std::string quoted;
  for (const char byte : name) {
    const auto code = static_cast<unsigned char>(byte);
    if (code < 0x20 || code == 0x7F || byte == '"' || byte == '\\') {
      quoted += fmt::format("\\{:03o}", code);
    } else {
      quoted += byte;
    }
  }
  return quoted == name ? name : fmt::format("\"{}\"", quoted);
}

/// A tab marks the end of a name that has spaces.
std::string gitLabel(const char* side, const std::string& name, bool exists) {
  if (!exists) return "/dev/null";
  return gitQuoted(side + name) + (name.find(' ') == std::string::npos ? "" : "\t");
}

class PatchWriter {
 public:
  PatchWriter(const workspace::Roots& roots, const PatchOptions& options)
      : roots_(roots), options_(options) {}

  bool wants(const std::string& path) const {
    return !options_.only || isWithin(roots_.paths().front() / path, *options_.only);
  }

  void add(const NetChange& net) {
    if (net.notKept || net.unseen) {
      patch.text += net.view().diff;
      patch.leftOut.push_back(net.path);
    } else if (net.before && net.after && net.before->symlink != net.after->symlink) {
      write(net.path, net.path, net.before, std::nullopt);
      write(net.path, net.path, std::nullopt, net.after);
    } else {
      write(net.path, net.path, net.before, net.after);
    }
  }

  void addMove(const NetChange& source, const NetChange& target) {
    if (source.before && !source.after && target.after && !target.before &&
        source.before->symlink == target.after->symlink) {
      write(source.path, target.path, source.before, target.after);
    } else {
      add(source);
      add(target);
    }
  }

  GitPatch patch;

 private:
  using Contents = std::optional<workspace::Content>;

  std::string nameOf(const std::string& path) const {
    const Path file = roots_.paths().front() / path;
    return isWithin(file, options_.base) ? file.lexically_relative(options_.base)
                                         : file.relative_path();
  }

  void leaveOut(const std::string& path, std::string_view why) {
    patch.text += fmt::format("# {} {}.\n", gitQuoted(nameOf(path)), why);
    patch.leftOut.push_back(path);
  }

  void write(const std::string& fromPath, const std::string& toPath, const Contents& before,
             const Contents& after) {
    const auto oldBytes = workspace::bytesIn(before);
    const auto newBytes = workspace::bytesIn(after);
    const workspace::FileDiff diff = workspace::diffFile(toPath, oldBytes, newBytes);
    const bool binary = workspace::looksBinary(oldBytes.value_or("")) ||
                        workspace::looksBinary(newBytes.value_or(""));
    if (diff.text.starts_with("Binary") || (binary && oldBytes != newBytes && !options_.readable)) {
      const char* verb = !before ? "created" : !after ? "deleted" : "changed";
      leaveOut(toPath, fmt::format("is binary, and was {}", verb));
      return;
    }
    const std::string from = nameOf(fromPath);
    const std::string to = nameOf(toPath);
    std::string text;
    if (before && after) {
      if (before->mode && after->mode &&
          std::string_view(gitModeOf(*before)) != gitModeOf(*after)) {
        text = fmt::format("old mode {}\nnew mode {}\n", gitModeOf(*before), gitModeOf(*after));
      }
    } else if (after) {
      text = fmt::format("new file mode {}\n", gitModeOf(*after));
    } else if (before) {
      text = fmt::format("deleted file mode {}\n", gitModeOf(*before));
    }
    if (from != to)
      text += fmt::format("rename from {}\nrename to {}\n", gitQuoted(from), gitQuoted(to));
    std::string hunks;
    for (const workspace::Hunk& hunk : diff.hunks) hunks += hunk.diff;
    if (!hunks.empty()) {
      text += fmt::format("--- {}\n+++ {}\n", gitLabel("a/", from, before.has_value()),
                          gitLabel("b/", to, after.has_value()));
      text += options_.readable ? readableDiff(roots_, toPath, std::move(hunks)) : hunks;
    }
    if (text.empty()) {
      leaveOut(toPath, "has other permissions, which git does not record");
      return;
    }
    patch.text +=
        fmt::format("diff --git {} {}\n{}", gitQuoted("a/" + from), gitQuoted("b/" + to), text);
  }

  const workspace::Roots& roots_;
  const PatchOptions& options_;
};

}  // namespace

GitPatch gitPatchOf(const ChangesByPath& changes, checkpoints::Store& store,
                    const workspace::Roots& roots, const PatchOptions& options) {
  const std::map<std::string, std::string> moves = findMoves(changes);
  std::set<std::string_view> movedAway;
  for (const auto& [to, from] : moves) movedAway.insert(from);

  PatchWriter writer(roots, options);
  for (const auto& [path, steps] : changes) {
    const auto move = moves.find(path);
    const bool moved = move != moves.end();
    if (movedAway.contains(path)) continue;
    if (!writer.wants(path) && !(moved && writer.wants(move->second))) continue;
    const std::optional<NetChange> source =
        moved ? NetChange::of(changes.at(move->second), store) : std::nullopt;
    const std::optional<NetChange> net = NetChange::of(steps, store);
    if (source && net) {
      writer.addMove(*source, *net);
    } else if (source) {
      writer.add(*source);
    } else if (net) {
      writer.add(*net);
    }
  }
  return std::move(writer.patch);
}

}  // namespace lockstep::review
