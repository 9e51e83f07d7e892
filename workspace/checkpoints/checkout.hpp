#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>

#include "workspace/git/conversions.hpp"

namespace lockstep::checkpoints {

/// A tracked folder that is a checkout of a repository, whose commits therefore need no copies.
class Checkout {
 public:
  /// `folder` is relative to the root, and `prefix` is the same folder's path in the repository.
  Checkout(std::shared_ptr<git::Repository> repository, std::string folder, std::string prefix);

  const std::shared_ptr<git::Repository>& repository() const { return repository_; }
  /// The folder as HEAD has it.
  const std::optional<git::ObjectId>& tree() const { return tree_; }
  /// Reads HEAD again. True if it has moved, or was reset to where it stood.
  bool followHead();

  /// Starts reading the index on another thread, since that takes as long as a walk of the files.
  void loadIndex();
  /// Whether the index proves that the file is this blob, without the file being read.
  bool vouchesFor(const std::string& path, const tree::Stamp& stamp, const git::ObjectId& blob);
  /// Stops using the index, which saves time only in the first scan.
  void dropIndex();

 private:
  std::shared_ptr<git::Repository> repository_;
  std::string folder_;
  std::string prefix_;
  std::optional<git::ObjectId> head_;
  std::optional<git::ObjectId> tree_;
  std::optional<tree::Stamp> reflog_;
  std::future<std::optional<git::Index>> loading_;
  std::optional<git::Index> index_;
  std::optional<git::Conversions> conversions_;
  /// A file with mixed line endings cannot be rebuilt from its blob, and only reading it shows
  /// that. Where git converts endings, this much is read before the index is believed.
  int64_t bytesToVerify_ = int64_t{32} << 20;
};

}  // namespace lockstep::checkpoints
