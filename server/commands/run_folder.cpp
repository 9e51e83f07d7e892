#include "server/commands/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <vector>

#include "base/digest.hpp"
#include "sandbox/private_folder.hpp"

namespace lockstep::commands {

RunFolder::RunFolder(const Path& state) : path_(state / "run" / randomHex(4)) {
  const Path all = path_.parent_path();
  makePrivateFolders(all);
  std::vector<Path> abandoned;
  {
    // So that no other server sees the new folder before it is locked.
    const Fd turn = openFile(all, O_RDONLY | O_DIRECTORY);
    ::flock(turn.get(), LOCK_EX);
    for (const auto& entry : std::filesystem::directory_iterator(all)) {
      const Fd other(::open(entry.path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (other && ::flock(other.get(), LOCK_EX | LOCK_NB) == 0) abandoned.push_back(entry.path());
    }
    makePrivateFolders(path_);
    lock_ = openFile(path_, O_RDONLY | O_DIRECTORY);
    ::flock(lock_.get(), LOCK_EX);
  }
  for (const Path& folder : abandoned) sandbox::removeTree(folder);
}

RunFolder::~RunFolder() { sandbox::removeTree(path_); }

}  // namespace lockstep::commands
