#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "base/failure.hpp"
#include "protocol/json.hpp"

namespace lockstep::protocol {

/// JSON-RPC's and LSP's error codes.
namespace rpc {
inline constexpr int parseError = -32700;
inline constexpr int invalidRequest = -32600;
inline constexpr int methodNotFound = -32601;
inline constexpr int invalidParams = -32602;
inline constexpr int internalError = -32603;
inline constexpr int serverNotInitialized = -32002;
inline constexpr int requestCancelled = -32800;
inline constexpr int requestFailed = -32803;
}  // namespace rpc

/// An error response: one that a handler wants sent, or one that the other side gave.
class RpcError : public std::runtime_error {
 public:
  RpcError(int code, const std::string& message) : std::runtime_error(message), code_(code) {}

  int code() const { return code_; }

 private:
  int code_;
};

/// The `error` member of a response.
Json errorOf(int code, std::string_view message);
Json errorOf(const Failure& failure);

}  // namespace lockstep::protocol
