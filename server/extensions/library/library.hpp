#pragma once

#include <string>
#include <vector>

#include "workspace/paths/roots.hpp"
#include "workspace/paths/sensitive.hpp"

/// Skills and prompt templates. Everything here blocks, and may run on any thread.
namespace lockstep::extensions {

/// A folder that may hold `skills/` and `prompts/`.
struct LibraryFolder {
  Path path;
  /// A repository controls its own symbolic links, so those must stay inside the workspace.
  bool inProject = false;
};

/// The limits that `read_file` obeys. A project's skills and prompts are read within them too.
struct ReadAccess {
  workspace::Roots roots;
  workspace::SensitivePaths sensitive;
};

struct Skill {
  std::string name;
  std::string description;
  /// With symbolic links resolved.
  Path folder;
  bool inProject = false;
};

struct PromptTemplate {
  std::string name;
  std::string description;
  std::string body;
};

/// The skills and prompt templates found in a list of folders.
struct Library {
  std::vector<Skill> skills;
  std::vector<PromptTemplate> prompts;
  /// What was left out, and why.
  std::vector<std::string> warnings;

  /// If two skills or two prompts share a name, the one in the earlier folder is used.
  static Library read(const std::vector<LibraryFolder>& libraryFolders, const ReadAccess& access);

  /// For the system prompt. Empty if there are no skills.
  std::string skillListing() const;
};

/// Whether the folder has `skills/` or `prompts/`. Cheap enough to call on the event loop.
bool hasSkillsOrPrompts(const LibraryFolder& source);

/// The text of a file of the skill. Throws for one that is outside its folder, or sensitive.
std::string readSkillFile(const Skill& skill, const std::string& relative,
                          const ReadAccess& access);
/// The skill's other files, up to a limit.
std::vector<std::string> listSkillFiles(const Skill& skill, const ReadAccess& access);

}  // namespace lockstep::extensions
