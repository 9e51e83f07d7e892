#include "server/review/sealed_store.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace lockstep::review {
namespace {

/// AES-256 in counter mode, which is its own inverse. A key only ever encrypts one text.
std::string applyKey(std::string_view key, std::string_view input) {
  const auto bytesOf = [](std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  };
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> rawKey{};
  const std::array<unsigned char, EVP_MAX_IV_LENGTH> counter{};
  std::string output(input.size(), '\0');
  int size = 0;
  if (!context ||
      EVP_Digest(key.data(), key.size(), rawKey.data(), nullptr, EVP_sha256(), nullptr) != 1 ||
      EVP_EncryptInit(context.get(), EVP_aes_256_ctr(), rawKey.data(), counter.data()) != 1 ||
      EVP_EncryptUpdate(context.get(), reinterpret_cast<unsigned char*>(output.data()), &size,
                        bytesOf(input), static_cast<int>(input.size())) != 1) {
    throw Failure(Fault::ioError, "OpenSSL could not encrypt a sensitive file for undo.");
  }
  return output;
}

}  // namespace

bool SealedStore::isId(std::string_view id) { return id.starts_with("sealed:"); }

/// Without it, the id in an exported log would confirm a guess at the secret.
std::string SealedStore::salt() {
  const std::lock_guard lock(mutex_);
  if (salt_.empty()) salt_ = readFileIfPresent(folder_ / "salt").value_or("");
  if (salt_.empty()) {
    salt_ = randomHex(32);
    writePrivateFile(folder_ / "salt", salt_, Durability::cached);
  }
  return salt_;
}

std::string SealedStore::seal(std::string_view bytes) {
  const std::string key = digestOf(salt() + digestOf(bytes));
  return fmt::format("sealed:{}:{}", store_.put(applyKey(key, bytes)), key);
}

std::optional<std::string> SealedStore::open(std::string_view id) {
  const std::vector<std::string_view> parts = split(id, ':');
  if (parts.size() != 3) return std::nullopt;
  const std::optional<std::string> sealed = store_.get(std::string(parts[1]));
  return sealed ? std::optional(applyKey(parts[2], *sealed)) : std::nullopt;
}

void SealedStore::finish() {
  store_.sync();
  store_.prune();
}

}  // namespace lockstep::review
