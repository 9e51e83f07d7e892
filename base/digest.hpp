#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace lockstep {

/// SHA-256 of input that arrives in pieces.
class Sha256 {
 public:
  Sha256();

  Sha256& add(std::string_view bytes);
  /// Lower-case hex. Nothing can be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// Lower-case hex SHA-256.
std::string digestOf(std::string_view bytes);

/// Whether the text has the form of a whole digest, and so is safe as a file name.
bool isDigest(std::string_view text);

std::string toHex(std::string_view bytes);

/// Twice `bytes` unpredictable hex digits; `bytes` is at most 256.
std::string randomHex(size_t bytes);

}  // namespace lockstep
