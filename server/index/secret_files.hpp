#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/files.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::index {

/// Reads sensitive files for their secrets, each again only when it has changed. It blocks.
class SecretFiles {
 public:
  struct Content {
    /// It holds only certificates, or only settings that are no credentials.
    bool harmless = false;
    std::string standIn;
  };

  /// What a file's content says about hiding it.
  static Content judge(const Path& file, std::string_view bytes);

  /// Reads a file, or the files of a folder, and notes their values.
  const Content& read(const Path& path, const tree::Stamp& stamp);
  /// Notes the tokens in a git directory's remote URLs and headers.
  void readGitConfig(const Path& file);

  /// The values that were found since the last call.
  std::vector<std::string> takeValues();

 private:
  struct Known {
    std::optional<tree::Stamp> stamp;
    Content content;
  };

  void readFolder(const Path& folder);
  std::optional<std::string> bytesIfChanged(const Path& file, const tree::Stamp& stamp);

  std::unordered_map<std::string, Known> known_;
  std::vector<std::string> values_;
};

}  // namespace lockstep::index
