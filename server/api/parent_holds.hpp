#pragma once

#include <map>
#include <string>

namespace lockstep::api {

/// The sub-agents' sessions that a parent is using. Such a session stays open whoever closes it,
/// and is followed only once a front end asks for it.
class ParentHolds {
 public:
  /// `isOpen` says whether a front end has it open already. The session need not exist yet.
  void add(const std::string& sessionId, bool isOpen);
  /// Whether it is to be closed now: that was the last hold, and no front end has it open.
  [[nodiscard]] bool release(const std::string& sessionId);

  bool contains(const std::string& sessionId) const { return holds_.contains(sessionId); }
  bool hides(const std::string& sessionId) const;

  /// A front end opens the session. Returns whether it was hidden until now.
  bool noteOpened(const std::string& sessionId);
  /// A front end closes it. Returns whether it is held, and so must stay open.
  bool noteClosed(const std::string& sessionId);

 private:
  struct Hold {
    size_t count = 0;
    /// Whether a front end has it open, and whether one ever had.
    bool wanted = false;
    bool followed = false;
  };

  std::map<std::string, Hold> holds_;
};

}  // namespace lockstep::api
