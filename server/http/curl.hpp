#pragma once

#include <curl/curl.h>

#include "base/dynamic_library.hpp"

namespace lockstep::http {

/// libcurl's functions. For this folder only.
struct Curl : DynamicLibrary {
  Curl();

  LOCKSTEP_LIBRARY_FUNCTION(globalInit, curl_global_init);
  LOCKSTEP_LIBRARY_FUNCTION(version, curl_version_info);
  LOCKSTEP_LIBRARY_FUNCTION(easyInit, curl_easy_init);
  LOCKSTEP_LIBRARY_FUNCTION(easyCleanup, curl_easy_cleanup);
  LOCKSTEP_LIBRARY_FUNCTION(easyPause, curl_easy_pause);
  LOCKSTEP_LIBRARY_FUNCTION(easyError, curl_easy_strerror);
  LOCKSTEP_LIBRARY_FUNCTION(multiInit, curl_multi_init);
  LOCKSTEP_LIBRARY_FUNCTION(multiCleanup, curl_multi_cleanup);
  LOCKSTEP_LIBRARY_FUNCTION(multiAdd, curl_multi_add_handle);
  LOCKSTEP_LIBRARY_FUNCTION(multiRemove, curl_multi_remove_handle);
  LOCKSTEP_LIBRARY_FUNCTION(multiAct, curl_multi_socket_action);
  LOCKSTEP_LIBRARY_FUNCTION(multiMessage, curl_multi_info_read);
  LOCKSTEP_LIBRARY_FUNCTION(listAppend, curl_slist_append);
  LOCKSTEP_LIBRARY_FUNCTION(listFree, curl_slist_free_all);
  LOCKSTEP_LIBRARY_FUNCTION(parseDate, curl_getdate);
  LOCKSTEP_LIBRARY_FUNCTION(easyOption, curl_easy_setopt);
  LOCKSTEP_LIBRARY_FUNCTION(easyInfo, curl_easy_getinfo);
  LOCKSTEP_LIBRARY_FUNCTION(multiOption, curl_multi_setopt);
  LOCKSTEP_LIBRARY_FUNCTION(urlInit, curl_url);
  LOCKSTEP_LIBRARY_FUNCTION(urlCleanup, curl_url_cleanup);
  LOCKSTEP_LIBRARY_FUNCTION(urlSet, curl_url_set);
  LOCKSTEP_LIBRARY_FUNCTION(urlGet, curl_url_get);
  LOCKSTEP_LIBRARY_FUNCTION(release, curl_free);
};

}  // namespace lockstep::http
