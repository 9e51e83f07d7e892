#include "server/extensions/library/skill_tool.hpp"

#include <fmt/format.h>

#include "base/async/loop.hpp"
#include "base/text.hpp"

namespace lockstep::extensions {
namespace {

constexpr std::string_view skillToolSchema = R"json({
  "type": "object",
  "required": ["name"],
  "properties": {
    "name": {"type": "string"},
    "path": {"type": "string", "description": "One of the skill's `files`. By default its SKILL.md."}
  }
})json";

class ReadSkill final : public call::Action {
 public:
  ReadSkill(const Skill& skill, std::string path, const ReadAccess& access)
      : skill_(skill), path_(std::move(path)), access_(access) {
    intent.title = fmt::format("Read {} of the skill {}", firstLine(path_, 100), skill.name);
    intent.paths = {access.roots.nameOf(workspace::realPath(skill.folder / path_))};
  }

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    co_return co_await async::offload([this] { return read(); });
  }

 private:
  Json read() const {
    Json result{{"content", readSkillFile(skill_, path_, access_)}};
    result.set("files", listSkillFiles(skill_, access_));
    // Commands can run a skill's scripts only if it is in the workspace.
    if (skill_.inProject) result.set("folder", access_.roots.nameOf(skill_.folder));
    return result;
  }

  const Skill& skill_;
  std::string path_;
  const ReadAccess& access_;
};

class SkillTool final : public call::Tool {
 public:
  SkillTool(std::vector<Skill> skills, ReadAccess access)
      : skills_(std::move(skills)), access_(std::move(access)) {}

  const call::ToolSpec& spec() const override {
    static const call::ToolSpec described{
        std::string(skillToolName),
        "Reads a skill that the system prompt lists, or another file of its folder.",
        Json::parse(skillToolSchema), true};
    return described;
  }

  void present(const Json& /*arguments*/, call::ResultText& text) const override {
    text.add(text.take("content").text());
  }

  Task<std::unique_ptr<call::Action>> prepare(const call::Call& call) override {
    const std::string& wanted = call.arguments["name"].text();
    const std::string& given = call.arguments["path"].text();
    const std::string path = given.empty() ? "SKILL.md" : given;
    std::vector<std::string> names;
    for (const Skill& skill : skills_) {
      if (skill.name == wanted) co_return std::make_unique<ReadSkill>(skill, path, access_);
      names.push_back(skill.name);
    }
    throw Failure(Fault::notFound, fmt::format("There is no skill \"{}\". Use one of: {}.",
                                               firstLine(wanted, 80), join(names, ", ")));
  }

 private:
  std::vector<Skill> skills_;
  ReadAccess access_;
};

}  // namespace

std::shared_ptr<call::Tool> makeSkillTool(std::vector<Skill> skills, ReadAccess access) {
  return std::make_shared<SkillTool>(std::move(skills), std::move(access));
}

}  // namespace lockstep::extensions
