#pragma once

#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/extensions/packages/fetch.hpp"
#include "server/extensions/spec.hpp"

namespace lockstep::extensions {

inline constexpr std::string_view manifestName = "lockstep-package.json";

/// Extensions, skills and prompts from one commit of a git repository.
struct Package {
  std::string name;
  std::string description;
  std::string source;
  std::string ref;
  std::string commit;
  /// The manifest's `extensions`, as the user was shown them.
  Json extensions;
  Path folder;

  /// Reads the manifest, if there is one. Throws `invalidArguments` for any fault in it.
  static Package inspect(const Source& source, const Fetched& fetched);

  std::vector<ProgramSpec> programs() const;
  Json toJson() const;
};

/// The user's packages, each in `packages/NAME/COMMIT` of the state folder. One is enabled from the
/// moment that its record is written beside that folder.
class PackageStore {
 public:
  explicit PackageStore(const config::Paths& paths) : folder_(paths.state / "packages") {}

  /// In the order of their names.
  std::vector<std::string> names() const;
  /// Throws if its record is damaged or in a newer format.
  Package load(const std::string& name) const;

  /// An empty folder on the same file system.
  Path makeScratch() const;
  /// Moves the package's folder in, in place of any other commit of that name.
  void add(const Package& package) const;
  /// Throws `notFound`.
  void remove(const std::string& name) const;

 private:
  Path recordOf(const std::string& name) const { return folder_ / name / "package.json"; }

  Path folder_;
};

}  // namespace lockstep::extensions
