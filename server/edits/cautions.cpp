#include "server/edits/cautions.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

namespace lockstep::edits {

void addCautions(std::vector<std::string>& cautions, const workspace::FileState& file, bool stays,
                 const workspace::ProtectedPaths& guarded) {
  const std::string& name = file.path.name;
  if (guarded.covers(file.path.absolute())) {
    cautions.push_back(fmt::format(
        "{} is protected: it can make git or your editor run code outside the sandbox.", name));
  }
  const std::optional<workspace::Content>& disk = file.disk.content;
  if (disk && (disk->mode.value_or(S_IWUSR) & S_IWUSR) == 0)
    cautions.push_back(fmt::format("{} is read-only.", name));
  if (stays && file.disk.links > 1) {
    cautions.push_back(fmt::format(
        "{} has {} hard links, and the change will show under every name, even outside the "
        "workspace.",
        name, file.disk.links));
  }
}

}  // namespace lockstep::edits
