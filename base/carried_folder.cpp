#include "base/carried_folder.hpp"

namespace lockstep {

const std::optional<Path>& carriedFolder() {
  static const std::optional<Path> folder = []() -> std::optional<Path> {
    std::error_code error;
    const Path program = std::filesystem::read_symlink("/proc/self/exe", error);
    if (error) return std::nullopt;
    Path beside = program.parent_path().parent_path() / "lib/lockstep";
    if (!std::filesystem::is_directory(beside, error)) return std::nullopt;
    return beside;
  }();
  return folder;
}

}  // namespace lockstep
