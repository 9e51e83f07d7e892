#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"
#include "protocol/json.hpp"

namespace lockstep::journal {

/// Strings too large for a log line, kept by digest in `blobs/` beside the log. In an event each
/// stands as an `events::LargeString`.
class Blobs {
 public:
  explicit Blobs(const Path& sessionFolder) : folder_(sessionFolder / "blobs") {}

  const Path& folder() const { return folder_; }

  /// Moves the value's large strings and images here, and adds the files that it wrote to
  /// `written`.
  void extract(Json& value, std::vector<Path>& written) const;
  /// Puts them back. A reference to one that is missing or damaged stays as it is.
  void restore(Json& value) const;
  /// Nothing if it is missing or no longer has that digest.
  std::optional<std::string> read(const std::string& digest) const;

 private:
  void moveHere(Json& value, std::vector<Path>& written) const;

  Path folder_;
};

/// Whether `Blobs::restore` would read anything for the value.
bool namesBlobs(const Json& value);

}  // namespace lockstep::journal
