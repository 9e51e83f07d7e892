# Only the headers: the library is loaded when the first reply is shown.
lockstep_find_headers(md4c md4c.h)
target_link_libraries(lockstep_server PRIVATE md4c)
