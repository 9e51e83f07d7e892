#include "workspace/git/object_id.hpp"

#include <openssl/evp.h>

#include <charconv>
#include <memory>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::git {

ObjectId ObjectId::ofBlob(std::string_view content) {
  const std::string header = "blob " + std::to_string(content.size()) + '\0';
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  ObjectId id;
  if (!context || EVP_DigestInit_ex(context.get(), EVP_sha1(), nullptr) != 1 ||
      EVP_DigestUpdate(context.get(), header.data(), header.size()) != 1 ||
      EVP_DigestUpdate(context.get(), content.data(), content.size()) != 1 ||
      EVP_DigestFinal_ex(context.get(), id.bytes.data(), nullptr) != 1) {
    throw Failure(Fault::unsupported, "OpenSSL does not offer SHA-1, which git's names need.");
  }
  return id;
}

std::optional<ObjectId> ObjectId::fromHex(std::string_view hex) {
  ObjectId id;
  if (hex.size() != 2 * id.bytes.size()) return std::nullopt;
  const char* digits = hex.data();
  for (unsigned char& byte : id.bytes) {
    if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
    digits += 2;
  }
  return id;
}

std::string ObjectId::hex() const {
  return toHex({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace lockstep::git
