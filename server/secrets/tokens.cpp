#include "server/secrets/tokens.hpp"

#include <algorithm>
#include <array>
#include <bitset>

namespace lockstep::secrets {
namespace {

constexpr auto knownShapes = std::to_array<TokenShape>({
    {"ghp_", "", 36},
    {"gho_", "", 36},
    {"ghu_", "", 36},
    {"ghs_", "", 36},
    {"ghr_", "", 36},
    {"github_pat_", "_", 40},
    {"glpat-", "_-", 20},
    {"glrt-", "_-", 20},
    {"gldt-", "_-", 20},
    {"xoxb-", "-", 20},
    {"xoxp-", "-", 20},
    {"xapp-", "-", 20},
    {"sk-ant-", "_-", 32},
    {"sk-proj-", "_-", 32},
    {"sk-or-v1-", "", 32},
    {"sk-svcacct-", "_-", 32},
    {"sk_live_", "", 20},
    {"rk_live_", "", 20},
    {"whsec_", "+/=", 32},
    {"GOCSPX-", "_-", 28},
    {"hf_", "", 34},
    {"SG.", "_-.", 66},
    {"lin_api_", "", 40},
    {"sbp_", "", 40},
    {"gsk_", "", 40},
    {"xai-", "", 40},
    {"AKIA", "", 16},
    {"ASIA", "", 16},
    {"AIza", "_-", 35},
    {"npm_", "", 36},
    {"pypi-Ag", "_-", 40},
    {"hvs.", "_-", 24},
    {"dop_v1_", "", 40},
    {"shpat_", "", 32},
    {"dckr_pat_", "_-", 24},
    {"AGE-SECRET-KEY-1", "", 40},
    {"PRIVATE KEY-----", "+/=\\\r\n", 60, true},
});

size_t distinctBytes(std::string_view text) {
  std::bitset<256> seen;
  for (const char c : text) seen.set(static_cast<unsigned char>(c));
  return seen.count();
}

}  // namespace

std::span<const TokenShape> tokenShapes() { return knownShapes; }

bool startsWord(std::string_view text, size_t at) {
  if (at == 0) return true;
  const char before = text[at - 1];
  // Capitals alone also turn up in base64, such as an image's.
  if (before == '+' || before == '/') return text[at] != 'A';
  if (!isLetterOrDigit(before) && before != '_' && before != '-') return true;
  // The letter may end an escape, such as `\n` or a colour.
  constexpr size_t longestEscape = 12;
  const size_t from = at - std::min(at, longestEscape);
  return (at > 1 && text[at - 2] == '\\') ||
         text.substr(from, at - from).find('\x1b') != std::string_view::npos;
}

TokenShape::Match TokenShape::match(std::string_view text, size_t at) const {
  if (!keepsPrefix && !startsWord(text, at)) return {};
  const std::string_view rest = text.substr(at + prefix.size(), longestToken);
  size_t size = 0;
  while (size < rest.size() &&
         (isLetterOrDigit(rest[size]) || punctuation.find(rest[size]) != std::string_view::npos)) {
    ++size;
  }
  // Manuals and tests write "xxxx" or "EXAMPLE" where a token would go.
  constexpr size_t fewestDistinct = 5;
  const std::string_view body = rest.substr(0, size);
  const bool real =
      size >= shortest && distinctBytes(body) >= fewestDistinct && !body.ends_with("EXAMPLE");
  return {real ? prefix.size() + size : 0, size == rest.size() && size < longestToken};
}

bool looksRandom(std::string_view word) {
  constexpr size_t shortest = 20;
  constexpr size_t fewestDistinct = 10;
  if (word.size() < shortest || distinctBytes(word) < fewestDistinct) return false;
  const auto isDigit = [](char c) { return c >= '0' && c <= '9'; };
  const auto isCapital = [](char c) { return c >= 'A' && c <= 'Z'; };
  size_t digitEdges = 0;
  size_t caseEdges = 0;
  for (size_t at = 1; at < word.size(); ++at) {
    if (!isLetterOrDigit(word[at - 1]) || !isLetterOrDigit(word[at])) continue;
    if (isDigit(word[at - 1]) != isDigit(word[at])) {
      ++digitEdges;
    } else if (isCapital(word[at - 1]) != isCapital(word[at])) {
      ++caseEdges;
    }
  }
  // Names such as `x86_64-linux-gnu` and `AbstractFactoryBean2` change between the kinds less
  // often.
  return (digitEdges >= 4 && digitEdges * 12 >= word.size()) ||
         (word.size() >= 2 * shortest && (digitEdges + caseEdges) * 3 >= word.size());
}

}  // namespace lockstep::secrets
