#include "server/audit/signing.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <sys/file.h>

#include <array>
#include <charconv>

#include "base/digest.hpp"
#include "base/failure.hpp"

namespace lockstep::audit {
namespace {

using Bio = std::unique_ptr<BIO, void (*)(BIO*)>;
using Context = std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)>;
using Signature = std::array<unsigned char, 64>;
using PemReader = EVP_PKEY* (*)(BIO*, EVP_PKEY**, pem_password_cb*, void*);

const unsigned char* bytesOf(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

template <size_t size>
std::string hexOf(const std::array<unsigned char, size>& bytes) {
  return toHex({reinterpret_cast<const char*>(bytes.data()), size});
}

void requireOpenSsl(bool succeeded) {
  if (!succeeded) throw Failure(Fault::unsupported, "OpenSSL could not work with an Ed25519 key.");
}

EVP_PKEY* readPem(const Path& file, PemReader read, std::string_view kind) {
  const std::optional<std::string> text = readFileIfPresent(file);
  if (!text) {
    throw Failure(Fault::notFound, fmt::format("There is no {} key at {}.", kind, file.string()));
  }
  const Bio source(BIO_new_mem_buf(text->data(), static_cast<int>(text->size())), BIO_free_all);
  EVP_PKEY* key = source ? read(source.get(), nullptr, nullptr, nullptr) : nullptr;
  if (key != nullptr && EVP_PKEY_is_a(key, "ED25519") == 1) return key;
  EVP_PKEY_free(key);
  throw Failure(Fault::invalidArguments,
                fmt::format("{} is not an Ed25519 {} key in PEM form.", file.string(), kind));
}

template <typename Write>
void writePem(const Path& file, const Write& write) {
  const Bio sink(BIO_new(BIO_s_mem()), BIO_free_all);
  requireOpenSsl(sink && write(sink.get()) == 1);
  char* text = nullptr;
  const long size = BIO_get_mem_data(sink.get(), &text);
  writePrivateFile(file, {text, static_cast<size_t>(size)}, Durability::synced);
}

}  // namespace

Key::Key(evp_pkey_st* key) : key_(key, EVP_PKEY_free) { requireOpenSsl(key != nullptr); }

Key Key::readPrivate(const Path& file) {
  return Key(readPem(file, PEM_read_bio_PrivateKey, "private"));
}

Key Key::readPublic(const Path& file) { return Key(readPem(file, PEM_read_bio_PUBKEY, "public")); }

Path Key::publicFile(const config::Paths& paths) { return paths.state / "audit/key.pub"; }

Key Key::ofThisUser(const config::Paths& paths) {
  const Path folder = publicFile(paths).parent_path();
  makePrivateFolders(folder);
  // Two first exports at once must not each make a key.
  const Fd lock = openFile(folder, O_RDONLY | O_DIRECTORY);
  ::flock(lock.get(), LOCK_EX);

  const Path file = folder / "key.pem";
  const bool isNew = !std::filesystem::exists(file);
  Key key = isNew ? Key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519")) : readPrivate(file);
  if (isNew) {
    writePem(file, [&](BIO* sink) {
      return PEM_write_bio_PrivateKey(sink, key.key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
    });
  }
  if (isNew || !std::filesystem::exists(publicFile(paths))) {
    writePem(publicFile(paths),
             [&](BIO* sink) { return PEM_write_bio_PUBKEY(sink, key.key_.get()); });
  }
  return key;
}

std::string Key::sign(std::string_view message) const {
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  Signature signature{};
  size_t size = signature.size();
  requireOpenSsl(context &&
                 EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
                 EVP_DigestSign(context.get(), signature.data(), &size, bytesOf(message),
                                message.size()) == 1);
  return hexOf(signature);
}

bool Key::verifies(std::string_view message, std::string_view signature) const {
  Signature raw{};
  if (signature.size() != 2 * raw.size()) return false;
  for (size_t i = 0; i < raw.size(); ++i) {
    std::from_chars(&signature[2 * i], &signature[2 * i] + 2, raw.at(i), 16);
  }
  if (hexOf(raw) != signature) return false;
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  requireOpenSsl(context &&
                 EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1);
  return EVP_DigestVerify(context.get(), raw.data(), raw.size(), bytesOf(message),
                          message.size()) == 1;
}

std::string Key::publicHex() const {
  std::array<unsigned char, 32> raw{};
  size_t size = raw.size();
  requireOpenSsl(EVP_PKEY_get_raw_public_key(key_.get(), raw.data(), &size) == 1);
  return hexOf(raw);
}

}  // namespace lockstep::audit
