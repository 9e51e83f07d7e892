#pragma once

#include <curl/curl.h>

#include "base/dynamic_library.hpp"

namespace lockstep::http {

/// libcurl's functions. For this folder only.
struct Curl {
  /// Loads the library at the first call, which takes several milliseconds. Safe from any thread.
  static const Curl& get();

  DynamicLibrary library;

  template <typename Function>
  Function* find(const char* name) const {
    return library.function<Function>(name);
  }

  // Spelled out because curl.h hides the two `setopt`s and `getinfo` behind macros.
  using EasyOption = CURLcode(CURL*, CURLoption, ...);
  using EasyInfo = CURLcode(CURL*, CURLINFO, ...);
  using MultiOption = CURLMcode(CURLM*, CURLMoption, ...);

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define LOCKSTEP_CURL_FUNCTION(member, name) decltype(name)* member = find<decltype(name)>(#name)
  LOCKSTEP_CURL_FUNCTION(globalInit, curl_global_init);
  LOCKSTEP_CURL_FUNCTION(version, curl_version_info);
  LOCKSTEP_CURL_FUNCTION(easyInit, curl_easy_init);
  LOCKSTEP_CURL_FUNCTION(easyCleanup, curl_easy_cleanup);
  LOCKSTEP_CURL_FUNCTION(easyPause, curl_easy_pause);
  LOCKSTEP_CURL_FUNCTION(easyError, curl_easy_strerror);
  LOCKSTEP_CURL_FUNCTION(multiInit, curl_multi_init);
  LOCKSTEP_CURL_FUNCTION(multiCleanup, curl_multi_cleanup);
  LOCKSTEP_CURL_FUNCTION(multiAdd, curl_multi_add_handle);
  LOCKSTEP_CURL_FUNCTION(multiRemove, curl_multi_remove_handle);
  LOCKSTEP_CURL_FUNCTION(multiAct, curl_multi_socket_action);
  LOCKSTEP_CURL_FUNCTION(multiMessage, curl_multi_info_read);
  LOCKSTEP_CURL_FUNCTION(listAppend, curl_slist_append);
  LOCKSTEP_CURL_FUNCTION(listFree, curl_slist_free_all);
  LOCKSTEP_CURL_FUNCTION(parseDate, curl_getdate);
#undef LOCKSTEP_CURL_FUNCTION
  EasyOption* easyOption = find<EasyOption>("curl_easy_setopt");
  EasyInfo* easyInfo = find<EasyInfo>("curl_easy_getinfo");
  MultiOption* multiOption = find<MultiOption>("curl_multi_setopt");
};

}  // namespace lockstep::http
