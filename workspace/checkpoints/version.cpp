#include "workspace/checkpoints/version.hpp"

namespace lockstep::checkpoints {

std::string_view explain(Loss loss) {
  switch (loss) {
    case Loss::none: return "";
    case Loss::sensitive: return "it is sensitive, so it is never copied";
    case Loss::tooLarge: return "it is too large to keep";
    case Loss::storeFull: return "the checkpoint store had no room for it";
    case Loss::unreadable: return "it could not be read";
    case Loss::untracked: return "it existed before, where changes are not tracked";
    case Loss::notInGit: return "git does not have the bytes that it held";
    case Loss::pruned: return "its checkpoint has been pruned, from the store or from git";
    case Loss::badName: return "its name is not valid UTF-8";
    case Loss::interrupted: return "its old content was lost when Lockstep was killed";
    case Loss::tooMany: return "it has more changed ignored files than one command may keep";
    case Loss::ownRepository: return "the workspace's own git data is never copied";
  }
  return "";
}

std::optional<std::string> Version::read() const {
  if (copy) return copy->read();
  return repository ? repository->checkedOut(id, size) : std::nullopt;
}

}  // namespace lockstep::checkpoints
