#pragma once

#include <memory>
#include <vector>

#include "server/call/hooks.hpp"
#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::commands {
class Commands;
}
namespace lockstep::edits {
class Files;
}
namespace lockstep::extensions {
class Extensions;
}
namespace lockstep::model {
class Models;
}
namespace lockstep::review {
class Review;
}
namespace lockstep::secrets {
class Redactor;
}

namespace lockstep::session {

/// The services that all sessions of one workspace share. Each starts its work on first use.
class Project {
 public:
  Project(config::Paths paths, config::Settings settings, const std::vector<Path>& roots);
  Project(const Project&) = delete;
  Project& operator=(const Project&) = delete;
  ~Project();

  const config::Paths& paths() const { return paths_; }
  const config::Settings& settings() const { return settings_; }
  /// Real paths.
  const std::vector<Path>& roots() const;
  /// The first root. Throws `notFound` if the editor has opened no folder.
  const Path& root() const;

  const secrets::Redactor& redactor() const;
  model::Models& models();
  edits::Files& files();
  review::Review& review();
  commands::Commands& commands();
  extensions::Extensions& extensions();
  call::Hooks& hooks();

  /// The built-in tools and those of extensions. There is no session for `tool/list`.
  Task<call::Toolset> tools(call::SessionContext* session, std::stop_token stop);

  Task<> closeSession(call::SessionContext& session);
  /// After every `closeSession`, and before destruction.
  Task<> shutdown();

 private:
  struct Services;

  config::Paths paths_;
  config::Settings settings_;
  std::unique_ptr<Services> services_;
};

}  // namespace lockstep::session
