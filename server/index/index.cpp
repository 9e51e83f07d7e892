#include "server/index/index.hpp"

#include "base/failure.hpp"

namespace lockstep::index {

template <typename Question>
Task<std::invoke_result_t<Question&>> Index::ask(Question question, std::stop_token stop) {
  const async::Mutex::Guard alone = co_await asking_.lock(stop);
  const workspace::Roots roots = roots_;
  std::optional<workspace::SensitivePaths> sensitive = std::exchange(nextSensitive_, {});
  auto answer = co_await async::offload([&] {
    if (sensitive) paths_.setSensitive(std::move(*sensitive));
    paths_.refresh(roots, stop);
    return question();
  });
  redactor_.learn(paths_.contents().takeValues());
  co_return answer;
}

Task<> Index::learnSecrets(std::stop_token stop) {
  try {
    co_await sensitivePaths(std::move(stop));
  } catch (const Failure&) {
    co_return;
  }
}

Task<> Index::learnSecretsOf(std::vector<Path> paths, std::stop_token stop) {
  const auto readAll = [&] {
    for (const Path& path : paths) {
      if (const auto stamp = tree::Stamp::of(path)) paths_.contents().read(path, *stamp);
    }
    return true;
  };
  co_await ask(readAll, std::move(stop));
}

Task<std::vector<SensitivePath>> Index::sensitivePaths(std::stop_token stop) {
  return ask([this] { return paths_.sensitivePaths(); }, std::move(stop));
}

Task<std::vector<Path>> Index::nestedGitPaths(std::stop_token stop) {
  return ask([this] { return paths_.nestedGitPaths(); }, std::move(stop));
}

Task<PathIndex::GuardedPaths> Index::guarded(std::stop_token stop) {
  return ask([this] { return paths_.guarded(); }, std::move(stop));
}

Task<std::vector<Path>> Index::guardedSince(const PathIndex::GuardedPaths& before) {
  return ask([this, &before] { return paths_.guardedSince(before); }, {});
}

}  // namespace lockstep::index
