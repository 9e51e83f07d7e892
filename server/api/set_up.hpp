#pragma once

#include <memory>

#include "protocol/json_reader.hpp"
#include "server/model/set_up.hpp"
#include "server/session/project.hpp"

namespace lockstep::api {

/// The method `setup/next`.
class SetUpDialogue {
 public:
  /// With no `answer` among the parameters, it starts afresh.
  Task<Json> next(session::Project& project, const JsonReader& params, std::stop_token stop);

 private:
  /// Empty while an answer is being worked on.
  std::unique_ptr<model::SetUp> waiting_;
};

}  // namespace lockstep::api
