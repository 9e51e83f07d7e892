#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "workspace/checkpoints/baseline.hpp"

namespace lockstep::checkpoints {

/// One sweep's walk over the stale parts of a baseline.
class Baseline::Scan {
 public:
  enum class Depth { listing, tree };

  Scan(Baseline& baseline, std::stop_token stop);

  void lookAgain(const std::string& path, Depth depth);
  /// Ends the first scan: reads the committed files that the index does not vouch for.
  void confirmPresumed();
  /// Sorts out the files that were moved rather than made.
  void finish();
  /// Whether a file has gained a name, which sends no notice about its others.
  bool sawNewHardLink() const { return sawNewHardLink_; }

 private:
  /// A folder that is open and being compared with its node.
  struct Place {
    const tree::Folder& folder;
    Node& node;
    const std::string& path;
    std::optional<git::Tree> committed;
    /// What was ignored here at the last sweep, if that has changed.
    std::optional<workspace::IgnoreRules> formerRules;
    bool formerlyIgnored = false;

    bool formerlyIgnores(const std::string& name, bool isFolder) const;
  };

  struct Arrival {
    size_t change = 0;
    tree::Stamp stamp;
  };

  void listRoot(Depth depth);
  void lookAtEntry(const std::string& path, Depth depth);
  void list(Place& place, const Place* parent, Depth depth);
  bool reloadRules(Place& place, const Place* parent, const std::vector<tree::Folder::Item>& items);
  void openSubmodule(Place& place);
  void visit(const Place& place, const std::string& name, Depth depth);
  void visitFolder(const Place& place, const std::string& name, Depth depth);
  void visitFile(const Place& place, const std::string& name, const tree::Stamp& listed);
  void keepSecured(Version& version, const ScannedFile& sighting) const;
  void noteArrival(const Place& place, const ScannedFile& sighting, const Version& version);
  void findDoubtful(Node& node, const std::string& path, std::vector<std::string>& folders) const;
  void removeFile(Node& node, const std::string& path);
  void removeFolder(Node& parent, const std::string& path);

  Baseline& baseline_;
  Sweep& found_;
  std::stop_token stop_;
  /// Inodes that have left their path, and whether that path was sensitive.
  std::map<uint64_t, bool> departed_;
  /// New paths of inodes that are older than the last sweep.
  std::vector<Arrival> arrivals_;
  bool sawNewHardLink_ = false;
  bool presuming_;
};

}  // namespace lockstep::checkpoints
