#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "workspace/checkpoints/baseline.hpp"
#include "workspace/checkpoints/store.hpp"

/// Lists of files and their content, small enough to store one for each command.
///
/// A manifest is a header line and then records that each end in NUL. A later record wins:
///   b DIGEST       all that this other manifest lists
///   t TREE FOLDER  the files that git's tree has directly in the folder
///   f MARK PATH    a file
///   x PATH         no file
///   s SIZE MODE …  a pair for each file that the record before lists
namespace lockstep::checkpoints {

/// As much of a version as it takes to compare it.
struct Mark {
  enum class Kind : char { file = '-', executable = 'x', link = 'l' };

  git::ObjectId id;
  Kind kind = Kind::file;
  /// Not compared: with these, the file can be rebuilt from git. The mode is 0 if they are unknown.
  uint32_t mode = 0;
  uint64_t size = 0;

  static Mark of(const git::ObjectId& id, uint32_t mode);
  static std::optional<Mark> of(const std::optional<Version>& version);
  bool operator==(const Mark& other) const { return id == other.id && kind == other.kind; }
};

/// By path. No mark means no file.
using Marks = std::map<std::string, std::optional<Mark>>;

struct Manifest {
  /// Empty if there is none.
  std::string base;
  Marks marks;

  std::string encode() const;
  /// Nothing if it, or a tree that it names, is no longer there.
  static std::optional<Manifest> load(Store& store, const std::string& digest,
                                      const Baseline& baseline);
  static std::optional<Manifest> decode(std::string_view text, const Baseline& baseline);
};

/// The manifest of all that the baseline holds. It has no base.
std::string describe(const Baseline& baseline);

}  // namespace lockstep::checkpoints
