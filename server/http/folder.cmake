# Only the headers: the library is loaded at the first request.
find_package(CURL 7.81 REQUIRED)
target_include_directories(lockstep_server SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
