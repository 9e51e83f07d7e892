#include "protocol/rpc_error.hpp"

namespace lockstep::protocol {

Json errorOf(int code, std::string_view message) { return {{"code", code}, {"message", message}}; }

Json errorOf(const Failure& failure) {
  int code = rpc::requestFailed;
  if (failure.fault() == Fault::invalidArguments) code = rpc::invalidParams;
  if (failure.fault() == Fault::cancelled) code = rpc::requestCancelled;
  Json error = errorOf(code, failure.what());
  error.set("data", {{"code", faultName(failure.fault())}});
  return error;
}

}  // namespace lockstep::protocol
