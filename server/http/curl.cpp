#include "server/http/curl.hpp"

#include "base/failure.hpp"

namespace lockstep::http {

Curl::Curl()
    : DynamicLibrary({"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.4.dylib"}, "libcurl4") {
  if (globalInit(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
    throw Failure(Fault::unsupported, "libcurl cannot start. Reinstall it and its TLS library.");
  }
}

}  // namespace lockstep::http
