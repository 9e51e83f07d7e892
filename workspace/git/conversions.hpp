#pragma once

#include <string>
#include <vector>

#include "workspace/git/index.hpp"
#include "workspace/git/repository.hpp"

namespace lockstep::git {

/// Which files may hold other bytes than their blobs. It errs towards yes: asking libgit2 for the
/// exact attributes of every file would cost more than the rest of the first scan.
class Conversions {
 public:
  Conversions(const Repository& repository, const Index& index);

  /// Through a filter such as Git LFS, `ident` or another encoding, which cannot be replayed.
  bool mayFilter(const std::string& path) const;
  bool mayChangeLineEndings() const { return lineEndings_; }

 private:
  struct Rule {
    std::string folder;
    std::string pattern;
    bool wholePath = false;
  };

  void load(const Path& file, std::string_view folder);
  void addRule(std::string_view pattern, std::string_view folder);

  /// Attributes that filter, with the macros that set one.
  std::vector<std::string> filtering_ = {"filter", "ident", "working-tree-encoding"};
  std::vector<Rule> rules_;
  bool lineEndings_ = false;
};

}  // namespace lockstep::git
