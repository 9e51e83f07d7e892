#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "server/session/recorder.hpp"

namespace lockstep::targets {

/// Sends a draft's files to a new copy, but for the sensitive ones.
class Outgoing {
 public:
  /// Takes the params of one `copy/files`.
  using Send = std::function<Task<Json>(Json params)>;

  Outgoing(session::Recorder& session, Send send) : session_(session), send_(std::move(send)) {}

  /// The files as the draft began with them. Call it first.
  Task<> sendBase(std::stop_token stop);
  /// What has been changed in the draft since.
  Task<> sendChanges();

  /// How much was sent, and what could not be, in sentences.
  std::string summary() const;

 private:
  bool mayLeave(const std::string& path);
  void add(const std::string& path, const std::optional<workspace::Content>& content);
  Task<> flush();

  session::Recorder& session_;
  Send send_;
  std::optional<edits::Locator> locator_;
  /// Those that only the index knows of, such as the target of a link named `.env`.
  std::set<Path> hidden_;
  std::vector<Json> batches_;
  size_t batchSize_ = 0;
  size_t files_ = 0;
  uint64_t bytes_ = 0;
  std::vector<std::string> unreadable_;
  secrets::Redactor redactor_;
  /// The first such file.
  std::string repeatsSecret_;
};

/// The worker's half of `copy/files`. It follows no link, and it blocks.
void writeFiles(const Path& root, const Json& files);

}  // namespace lockstep::targets
