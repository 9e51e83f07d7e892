#include "base/digest.hpp"

#include <openssl/evp.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/failure.hpp"

namespace lockstep {
namespace {

constexpr size_t digestBytes = 32;
constexpr std::string_view hexDigits = "0123456789abcdef";

const EVP_MD* sha256Algorithm() {
  // Fetched once: EVP_sha256() would look the implementation up again for every digest.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return algorithm;
}

void requireOpenSsl(bool succeeded) {
  if (!succeeded) {
    throw Failure(Fault::ioError, "OpenSSL cannot compute SHA-256. Check its configuration.");
  }
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  requireOpenSsl(context_ && EVP_DigestInit_ex(context_.get(), sha256Algorithm(), nullptr) == 1);
}

Sha256& Sha256::add(std::string_view bytes) {
  requireOpenSsl(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return *this;
}

std::string Sha256::finish() {
  std::string raw(digestBytes, '\0');
  auto* out = reinterpret_cast<unsigned char*>(raw.data());
  requireOpenSsl(EVP_DigestFinal_ex(context_.get(), out, nullptr) == 1);
  return toHex(raw);
}

std::string digestOf(std::string_view bytes) { return Sha256().add(bytes).finish(); }

bool isDigest(std::string_view text) {
  return text.size() == 2 * digestBytes &&
         text.find_first_not_of(hexDigits) == std::string_view::npos;
}

std::string toHex(std::string_view bytes) {
  std::string hex;
  hex.reserve(2 * bytes.size());
  for (const char byte : bytes) {
    const auto value = static_cast<unsigned char>(byte);
    hex += hexDigits[value / 16];
    hex += hexDigits[value % 16];
  }
  return hex;
}

std::string randomHex(size_t bytes) {
  std::string raw(bytes, '\0');
  if (::getentropy(raw.data(), raw.size()) != 0) throwSystemError("Cannot get random bytes");
  return toHex(raw);
}

}  // namespace lockstep
