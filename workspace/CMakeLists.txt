lockstep_find_headers(dtl dtl/dtl.hpp)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET GLOBAL re2)
find_package(Iconv REQUIRED)
# Only the headers: the library is loaded on first use.
pkg_check_modules(utf8proc REQUIRED libutf8proc)

lockstep_layer(workspace)
target_link_libraries(lockstep_workspace PUBLIC lockstep_base PRIVATE dtl PkgConfig::re2 Iconv::Iconv)
set_source_files_properties(text/unicode.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${utf8proc_INCLUDE_DIRS}"
  COMPILE_DEFINITIONS LOCKSTEP_UTF8PROC_FOLDER="${utf8proc_LIBDIR}")

include(${CMAKE_CURRENT_SOURCE_DIR}/git/folder.cmake OPTIONAL)
