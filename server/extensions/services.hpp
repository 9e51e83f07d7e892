#pragma once

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::commands {
class Commands;
}
namespace lockstep::edits {
class Files;
}
namespace lockstep::review {
class Review;
}
namespace lockstep::secrets {
class Redactor;
}

namespace lockstep::extensions {

/// The parts of a project that extensions work with. All outlive them.
struct Services {
  const config::Settings& settings;
  const config::Paths& paths;
  edits::Files& files;
  review::Review& review;
  commands::Commands& commands;
  const secrets::Redactor& redactor;
};

}  // namespace lockstep::extensions
