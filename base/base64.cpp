#include "base/base64.hpp"

#include <openssl/evp.h>

namespace lockstep {

std::string toBase64(std::string_view bytes) {
  std::string text(4 * (bytes.size() / 3 + 1) + 1, '\0');
  const int size = EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                   reinterpret_cast<const unsigned char*>(bytes.data()),
                                   static_cast<int>(bytes.size()));
  text.resize(static_cast<size_t>(size));
  return text;
}

std::optional<std::string> fromBase64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == '\n' || c == '\r' || c == ' '; });
  while (digits.ends_with('=')) digits.pop_back();
  if (digits.size() % 4 == 1 || digits.find('=') != std::string::npos) return std::nullopt;
  const size_t size = digits.size() * 3 / 4;
  // OpenSSL takes only whole groups of four.
  digits.append((4 - digits.size() % 4) % 4, 'A');
  std::string bytes(digits.size() / 4 * 3, '\0');
  const int decoded = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                      reinterpret_cast<const unsigned char*>(digits.data()),
                                      static_cast<int>(digits.size()));
  if (decoded != static_cast<int>(bytes.size())) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace lockstep
