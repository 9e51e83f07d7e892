#pragma once

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::drafts {
class Layer;
}
namespace lockstep::edits {
class Files;
}
namespace lockstep::index {
class Index;
}
namespace lockstep::review {
class Review;
}
namespace lockstep::secrets {
class Redactor;
}

namespace lockstep::commands {

/// The services that running a command draws on. They outlive everything in this folder.
struct Services {
  const config::Settings& settings;
  const config::Paths& paths;
  edits::Files& files;
  index::Index& index;
  review::Review& review;
  const secrets::Redactor& redactor;
  /// The environment variables that hold providers' keys.
  const std::vector<std::string>& keyVariables;
  /// Null unless the view is a draft.
  drafts::Layer* layer = nullptr;
};

}  // namespace lockstep::commands
