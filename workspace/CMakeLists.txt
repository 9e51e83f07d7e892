lockstep_find_headers(dtl dtl/dtl.hpp)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET GLOBAL re2)

lockstep_layer(workspace)
target_link_libraries(lockstep_workspace PUBLIC lockstep_base PRIVATE dtl PkgConfig::re2)

include(${CMAKE_CURRENT_SOURCE_DIR}/git/folder.cmake OPTIONAL)
