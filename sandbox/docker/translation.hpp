#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"

namespace lockstep::sandbox::docker {

/// Respells the paths below one folder as below another, in text that may arrive in pieces. Only
/// the start of a path counts: not /a/workdir, nor /workdir2.
class Translation {
 public:
  /// Changes nothing.
  Translation() = default;
  Translation(const Path& from, const Path& to);

  Translation reversed() const { return {to_, from_}; }
  std::string apply(std::string_view text) const;

  /// Holds back an end that might be the start of the folder's name.
  std::string feed(std::string_view piece);
  std::string finish();

 private:
  std::string take(bool last);

  std::string from_;
  std::string to_;
  /// The last few bytes that were passed on.
  std::string before_;
  std::string held_;
};

}  // namespace lockstep::sandbox::docker
