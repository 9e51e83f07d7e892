#include "workspace/checkpoints/checkout.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::checkpoints {

Checkout::Checkout(std::shared_ptr<git::Repository> repository, std::string folder,
                   std::string prefix)
    : repository_(std::move(repository)), folder_(std::move(folder)), prefix_(std::move(prefix)) {
  followHead();
}

bool Checkout::followHead() {
  const std::optional<git::ObjectId> head = repository_->head();
  const std::optional<tree::Stamp> reflog = tree::Stamp::of(repository_->gitDir() / "logs/HEAD");
  // `git stash` and `git reset --hard` leave HEAD where it was, but add to its log.
  const bool logged = reflog && reflog_ && reflog->size > reflog_->size;
  reflog_ = reflog;
  if (head == head_) return logged;
  head_ = head;
  tree_ = head ? repository_->folderIn(*head, prefix_) : std::nullopt;
  return true;
}

void Checkout::loadIndex() {
  loading_ = std::async(std::launch::async | std::launch::deferred, git::Index::read,
                        repository_->gitDir());
}

bool Checkout::vouchesFor(const std::string& path, const tree::Stamp& stamp,
                          const git::ObjectId& blob) {
  if (loading_.valid()) {
    index_ = loading_.get();
    if (index_) conversions_.emplace(*repository_, *index_);
  }
  if (!index_ || !conversions_) return false;
  if (conversions_->mayChangeLineEndings() && bytesToVerify_ > 0) {
    constexpr uint64_t costOfOpening = 8192;
    bytesToVerify_ -= static_cast<int64_t>(std::max(stamp.size, costOfOpening));
    return false;
  }
  const std::string inRepository = tree::childPath(
      prefix_, std::string_view(path).substr(folder_.empty() ? 0 : folder_.size() + 1));
  return index_->vouchesFor(inRepository, stamp) == blob && !conversions_->mayFilter(inRepository);
}

void Checkout::dropIndex() {
  loading_ = {};
  index_.reset();
  conversions_.reset();
}

}  // namespace lockstep::checkpoints
