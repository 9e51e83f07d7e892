#include "server/edits/moves.hpp"

#include <vector>

#include "workspace/tree/relative_path.hpp"

namespace lockstep::edits {

std::map<std::string, std::string> movesIn(const events::FilesChanged& changed) {
  struct Alike {
    std::vector<std::string> deleted;
    std::vector<std::string> created;
  };
  std::map<std::string, std::string> moves;
  // By content, and again by content and name, which tells apart the twins in a moved folder.
  std::map<std::string, Alike> groups;
  for (const events::LoggedChange& file : changed.files) {
    const std::optional<std::string>& digest =
        file.before.exists ? file.before.digest : file.after.digest;
    if (file.from) {
      moves[*file.from] = file.path;
    } else if (digest && file.before.exists != file.after.exists) {
      const std::string named = *digest + std::string(tree::baseName(file.path));
      for (Alike* group : {&groups[*digest], &groups[named]}) {
        (file.after.exists ? group->created : group->deleted).push_back(file.path);
      }
    }
  }
  for (const auto& [key, group] : groups) {
    if (group.deleted.size() == 1 && group.created.size() == 1) {
      moves.emplace(group.deleted.front(), group.created.front());
    }
  }
  return moves;
}

}  // namespace lockstep::edits
