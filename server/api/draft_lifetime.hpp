#pragma once

#include <memory>
#include <set>
#include <string>

#include "server/api/guest.hpp"
#include "server/remote/directory.hpp"

namespace lockstep::api {

/// How long a draft's own process lasts: until the last window has left it, or any window ends it.
class DraftLifetime {
 public:
  DraftLifetime(session::Sessions& sessions, remote::Directory& directory)
      : sessions_(sessions), directory_(directory) {}

  /// In a window. Has the draft's process close it, whichever windows are attached.
  Task<> end(std::string sessionId, std::stop_token stop);

  /// In the draft's process, for each connection. The guest counts while the result lives.
  std::shared_ptr<void> serve(remote::Link& link, const Guest& guest);
  /// In the draft's process. Ends once no window is attached.
  Task<> untilLeft(std::stop_token stop);

 private:
  const std::string& heldDraft() const { return sessions_.project().heldDraft().sessionId; }
  bool isAttendedBesides(const Guest* leaving) const;
  Task<Json> closeIf(bool wanted);

  session::Sessions& sessions_;
  remote::Directory& directory_;
  std::set<const Guest*> guests_;
  async::Condition guestLeft_;
};

}  // namespace lockstep::api
