#include "server/http/curl.hpp"

#include "base/failure.hpp"

namespace lockstep::http {

const Curl& Curl::get() {
  static const Curl curl = [] {
    Curl loaded{
        DynamicLibrary({"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.4.dylib"}, "libcurl4")};
    if (loaded.globalInit(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
      throw Failure(Fault::unsupported, "libcurl cannot start. Reinstall it and its TLS library.");
    }
    return loaded;
  }();
  return curl;
}

}  // namespace lockstep::http
