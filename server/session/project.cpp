#include "server/session/project.hpp"

#include "server/commands/commands.hpp"
#include "server/edits/files.hpp"
#include "server/extensions/extensions.hpp"
#include "server/model/models.hpp"
#include "server/review/review.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::session {
namespace {

std::vector<Path> writableByCommands(const config::Settings& settings, std::vector<Path> roots) {
  roots.insert(roots.end(), settings.sandbox.write.begin(), settings.sandbox.write.end());
  return roots;
}

}  // namespace

struct Project::Services {
  Services(const config::Paths& paths, const config::Settings& settings,
           const std::vector<Path>& roots)
      : models(settings, paths, redactor, writableByCommands(settings, roots)),
        files(settings, paths, roots),
        review(settings, paths, files),
        commands({settings, paths, files, review, redactor}),
        extensions({{settings, paths, files, review, redactor}, commands}) {}

  secrets::Redactor redactor;
  model::Models models;
  edits::Files files;
  review::Review review;
  commands::Commands commands;
  extensions::Extensions extensions;
  call::Toolset builtInTools;
};

Project::Project(config::Paths paths, config::Settings settings, const std::vector<Path>& roots)
    : paths_(std::move(paths)),
      settings_(std::move(settings)),
      services_(std::make_unique<Services>(paths_, settings_, roots)) {}

Project::~Project() = default;

const std::vector<Path>& Project::roots() const { return services_->files.roots().paths(); }

const Path& Project::root() const {
  if (roots().empty()) {
    throw Failure(
        Fault::notFound,
        "There is no workspace. Open a folder in the editor, so that `initialize` carries "
        "`workspaceFolders` or `rootUri`.");
  }
  return roots().front();
}

const secrets::Redactor& Project::redactor() const { return services_->redactor; }
model::Models& Project::models() { return services_->models; }
edits::Files& Project::files() { return services_->files; }
review::Review& Project::review() { return services_->review; }
commands::Commands& Project::commands() { return services_->commands; }
extensions::Extensions& Project::extensions() { return services_->extensions; }
call::Hooks& Project::hooks() { return services_->extensions; }

Task<call::Toolset> Project::tools(call::SessionContext* session, std::stop_token stop) {
  call::Toolset& builtIn = services_->builtInTools;
  if (builtIn.empty()) {
    builtIn = files().tools();
    for (auto& tool : commands().tools()) builtIn.push_back(std::move(tool));
  }
  return hooks().tools(session, builtIn, std::move(stop));
}

Task<> Project::closeSession(call::SessionContext& session) {
  co_await hooks().closeSession(session);
  co_await commands().closeSession(session);
  co_await review().closeSession(session);
}

Task<> Project::shutdown() {
  co_await hooks().shutdown();
  co_await commands().shutdown();
  co_await review().shutdown();
  co_await files().close();
  co_await models().shutdown();
}

}  // namespace lockstep::session
