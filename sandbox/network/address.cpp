#include "sandbox/network/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

namespace lockstep::sandbox {
namespace {

constexpr size_t v4Offset = 12;

struct Block {
  std::string_view first;
  size_t bits;
};

// From IANA's special-purpose address registries, and multicast.
constexpr auto specialV4 = std::to_array<Block>({{"0.0.0.0", 8},
                                                 {"10.0.0.0", 8},
                                                 {"100.64.0.0", 10},
                                                 {"127.0.0.0", 8},
                                                 {"169.254.0.0", 16},
                                                 {"172.16.0.0", 12},
                                                 {"192.0.0.0", 24},
                                                 {"192.0.2.0", 24},
                                                 {"192.88.99.0", 24},
                                                 {"192.168.0.0", 16},
                                                 {"198.18.0.0", 15},
                                                 {"198.51.100.0", 24},
                                                 {"203.0.113.0", 24},
                                                 {"224.0.0.0", 3}});
constexpr auto specialV6 =
    std::to_array<Block>({{"2001::", 23}, {"2001:db8::", 32}, {"3fff::", 20}});

bool isIn(const IpAddress& address, const Block& block) {
  const IpAddress first = IpAddress::parse(block.first).value();
  const size_t bits = block.bits + (first.isV4() ? 8 * v4Offset : 0);
  for (size_t bit = 0; bit < bits; ++bit) {
    const unsigned differing = address.bytes.at(bit / 8) ^ first.bytes.at(bit / 8);
    if ((differing & (0x80U >> (bit % 8))) != 0) return false;
  }
  return true;
}

}  // namespace

IpAddress IpAddress::fromV4(const void* fourBytes) {
  IpAddress address;
  address.bytes[v4Offset - 2] = address.bytes[v4Offset - 1] = 0xFF;
  std::memcpy(&address.bytes[v4Offset], fourBytes, 4);
  return address;
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  IpAddress address;
  if (::inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) == 1) return address;
  if (::inet_pton(AF_INET, terminated.c_str(), address.bytes.data()) == 1) {
    return fromV4(address.bytes.data());
  }
  return std::nullopt;
}

bool IpAddress::isV4() const { return *this == fromV4(&bytes[v4Offset]); }

bool IpAddress::isPublic() const {
  const auto holdsThis = [this](const Block& block) { return isIn(*this, block); };
  if (isV4()) return std::none_of(specialV4.begin(), specialV4.end(), holdsThis);
  // NAT64 and 6to4 carry an IPv4 address.
  if (holdsThis({"64:ff9b::", 96})) return fromV4(&bytes[v4Offset]).isPublic();
  if (holdsThis({"2002::", 16})) return fromV4(&bytes[2]).isPublic();
  return holdsThis({"2000::", 3}) && std::none_of(specialV6.begin(), specialV6.end(), holdsThis);
}

std::string IpAddress::toString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(isV4() ? AF_INET : AF_INET6, &bytes.at(isV4() ? v4Offset : 0), text.data(),
              text.size());
  return text.data();
}

}  // namespace lockstep::sandbox
