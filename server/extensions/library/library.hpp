#pragma once

#include <string>
#include <vector>

#include "workspace/paths/roots.hpp"
#include "workspace/paths/sensitive.hpp"

/// Skills and prompt templates. Everything here blocks, and may run on any thread.
namespace lockstep::extensions {

/// A folder that may hold `skills/` and `prompts/`.
struct Shelf {
  Path folder;
  /// A repository chooses where its links lead, so they must stay in the workspace.
  bool inProject = false;
};

/// What `read_file` would refuse, and so what a project's shelf may not lead to.
struct Bounds {
  workspace::Roots roots;
  workspace::SensitivePaths sensitive;
};

struct Skill {
  std::string name;
  std::string description;
  /// Real.
  Path folder;
  bool inProject = false;
};

struct PromptTemplate {
  std::string name;
  std::string description;
  std::string body;
};

struct Library {
  std::vector<Skill> skills;
  std::vector<PromptTemplate> prompts;
  /// What was left out, and why.
  std::vector<std::string> warnings;

  /// Of two with one name, the one on the earlier shelf counts.
  static Library read(const std::vector<Shelf>& shelves, const Bounds& bounds);

  /// For the system prompt. Empty if there are no skills.
  std::string skillListing() const;
};

/// Whether there is anything on the shelf to read. It costs two system calls.
bool isStocked(const Shelf& shelf);

/// The text of a file of the skill. Throws for one that is outside its folder, or sensitive.
std::string readSkillFile(const Skill& skill, const std::string& relative, const Bounds& bounds);
/// The skill's other files, up to a limit.
std::vector<std::string> listSkillFiles(const Skill& skill, const Bounds& bounds);

}  // namespace lockstep::extensions
