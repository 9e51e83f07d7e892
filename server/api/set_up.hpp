#pragma once

#include <memory>

#include "protocol/json_reader.hpp"
#include "server/model/set_up.hpp"

namespace lockstep::api {

/// The method `setup/next`.
class SetUpDialogue {
 public:
  /// With no `answer` among the parameters, it starts afresh.
  Task<Json> next(const config::Paths& paths, const config::Settings& settings,
                  sandbox::UntrustedFolders untrusted, const JsonReader& params,
                  std::stop_token stop);

 private:
  /// Empty while an answer is being worked on.
  std::unique_ptr<model::SetUp> waiting_;
};

}  // namespace lockstep::api
