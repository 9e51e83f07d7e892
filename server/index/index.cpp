#include "server/index/index.hpp"

namespace lockstep::index {

template <typename Question>
Task<std::invoke_result_t<Question&>> Index::ask(Question question, std::stop_token stop) {
  const async::Mutex::Guard alone = co_await asking_.lock(stop);
  const workspace::Roots roots = roots_;
  co_return co_await async::offload([&] {
    paths_.refresh(roots, stop);
    return question();
  });
}

Task<std::vector<SensitivePath>> Index::sensitivePaths(std::stop_token stop) {
  return ask([this] { return paths_.sensitivePaths(); }, std::move(stop));
}

Task<std::vector<Path>> Index::nestedGitPaths(std::stop_token stop) {
  return ask([this] { return paths_.nestedGitPaths(); }, std::move(stop));
}

Task<PathIndex::Guarded> Index::guarded(std::stop_token stop) {
  return ask([this] { return paths_.guarded(); }, std::move(stop));
}

Task<std::vector<Path>> Index::guardedSince(const PathIndex::Guarded& before) {
  return ask([this, &before] { return paths_.guardedSince(before); }, {});
}

}  // namespace lockstep::index
