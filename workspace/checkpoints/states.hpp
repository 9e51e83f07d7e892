#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workspace/checkpoints/manifest.hpp"

namespace lockstep::checkpoints {

/// Unsaved text by path, which stands in for the file's.
using Buffers = std::map<std::string, std::shared_ptr<const std::string>>;

/// Names the states of one root's files, and tells how the present differs from one. A state is the
/// digest of a manifest that lists only what differs from a shared base, so naming one costs as
/// much as has changed, however large the root. For one thread at a time.
class States {
 public:
  States(const Baseline& baseline, Store& store) : baseline_(baseline), store_(store) {}

  /// Tell it of every sweep.
  void note(const Sweep& sweep);

  /// The baseline's present state, with the buffers in place of their files.
  Manifest present(const Buffers& buffers);
  /// For each state, the paths that differ now. Nothing for one that is no longer stored.
  std::vector<std::optional<std::vector<std::string>>> changedSince(
      const std::vector<std::string>& states, const Buffers& buffers);
  /// What the manifest lists for the files that differ now. Nothing if its base is gone.
  std::optional<Marks> differences(Manifest state, const Buffers& buffers);

 private:
  const Marks* driftFrom(const std::string& base);
  std::optional<Mark> markNow(const std::string& path, const Buffers& buffers) const;
  bool stillHolds(const std::string& path, const std::optional<Mark>& then,
                  const Buffers& buffers) const;
  std::optional<std::vector<std::string>> changedSince(const std::string& state,
                                                       const Buffers& buffers);

  const Baseline& baseline_;
  Store& store_;
  std::string base_;
  /// For each base that has been asked about: what it lists for the paths that may differ now.
  std::map<std::string, Marks> drift_;
};

}  // namespace lockstep::checkpoints
