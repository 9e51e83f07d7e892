#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "server/call/tool.hpp"
#include "server/extensions/library/library.hpp"

namespace lockstep::extensions {

inline constexpr std::string_view skillToolName = "read_skill";

std::shared_ptr<call::Tool> makeSkillTool(std::vector<Skill> skills, ReadAccess access);

}  // namespace lockstep::extensions
