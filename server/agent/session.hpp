#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/call/hooks.hpp"
#include "server/events/subagents.hpp"
#include "server/journal/journal.hpp"
#include "server/model/models.hpp"
#include "server/policy/grants.hpp"
#include "server/secrets/redactor.hpp"
#include "server/view/view.hpp"

namespace lockstep::agent {

/// What the loop and the pipeline need of their session, beyond what a tool may ask of it.
class Session : public call::SessionContext {
 public:
  using Room = journal::Journal::Room;

  virtual const config::Settings& settings() const = 0;
  virtual const secrets::Redactor& redactor() const = 0;
  virtual model::Models& models() const = 0;
  virtual call::Hooks& hooks() const = 0;
  /// The files that it works on.
  virtual view::View& view() const = 0;
  virtual const std::optional<std::string>& model() const = 0;
  virtual std::optional<config::Effort> effort() const = 0;
  /// Set for a sub-agent.
  virtual const std::optional<events::SessionDelegated>& delegation() const = 0;
  /// What counts toward this turn's `maxCost`, and is in its parent's log and not in its own.
  virtual double spentElsewhere() const = 0;
  /// The built-in tools and those of extensions.
  virtual Task<call::Toolset> tools(std::stop_token stop) = 0;

  virtual const journal::Log& log() const = 0;
  /// Like `record`, but a large event is redacted and hashed on the pool.
  virtual Task<> recordLarge(events::Payload event, Room room) = 0;
  /// The model has replied to the events up to this one.
  virtual void noteSeen(int64_t seq) = 0;
  /// Makes the log durable.
  virtual Task<> sync() = 0;
  /// Waits while every front end that follows the session is behind with its output.
  virtual Task<> awaitReader(std::stop_token stop) = 0;

  /// What the user has allowed for this session, before a restart too, or for good.
  virtual Task<policy::Grants*> grants() = 0;
  virtual Task<> remember(std::vector<std::string> grants, call::Answer answer) = 0;
};

}  // namespace lockstep::agent
