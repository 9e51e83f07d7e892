#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "protocol/json_reader.hpp"
#include "server/edits/locator.hpp"
#include "workspace/patch/file_patch.hpp"

namespace lockstep::tools {

/// The paths that the arguments of `apply_patch` name, however wrong they may be otherwise.
std::vector<std::string> pathsInPatch(const Json& arguments);
/// Such as "Edit a, b, move c to d". The arguments have not been checked.
std::string titleOfPatch(const Json& arguments);

/// The arguments of `apply_patch`, in either form, with their paths resolved.
struct PatchRequest {
  /// Throws `invalidArguments`, `tooLarge`, `outsideWorkspace` or `sensitivePath`.
  PatchRequest(const Json& arguments, const edits::Locator& locator, bool byModel);

  /// A file that the patch names, once however often and by whatever names it does.
  struct File {
    workspace::RootedPath path;
    /// The version that the patch was made against, or 12 or more of its first digits.
    std::optional<std::string> digest;
    /// The patch says that it does not exist.
    bool isNew = false;
    /// The patch would replace all that it holds, by new content or by moving a file over it.
    bool overwritten = false;
    bool movedAway = false;
    /// For a link that is to be deleted: what reading it showed.
    std::optional<workspace::RootedPath> target;
  };

  struct Operation {
    workspace::FilePatch patch;
    /// Indexes in `named`.
    size_t file = 0;
    std::optional<size_t> destination;
  };

  /// A model may leave digests out.
  bool fromModel;
  std::vector<File> named;
  std::vector<Operation> operations;

 private:
  void add(workspace::FilePatch patch, const edits::Locator& locator);
  size_t indexOf(const workspace::RootedPath& path);
  void claim(size_t file, const JsonReader& digest);

  std::map<std::string, size_t> indexByName_;
};

}  // namespace lockstep::tools
