#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/config/paths.hpp"

struct evp_pkey_st;

namespace lockstep::audit {

/// An Ed25519 key, in the PEM files that `openssl genpkey` and `openssl pkey -pubout` write.
class Key {
 public:
  /// These throw, naming the file, if it is missing or holds something else.
  static Key readPrivate(const Path& file);
  static Key readPublic(const Path& file);
  /// This user's signing key, made on first use.
  static Key ofThisUser(const config::Paths& paths);
  /// Where the public half of that is.
  static Path publicFile(const config::Paths& paths);

  /// Signatures and the public key are in hex.
  std::string sign(std::string_view message) const;
  bool verifies(std::string_view message, std::string_view signature) const;
  std::string publicHex() const;

 private:
  explicit Key(evp_pkey_st* key);

  std::shared_ptr<evp_pkey_st> key_;
};

}  // namespace lockstep::audit
