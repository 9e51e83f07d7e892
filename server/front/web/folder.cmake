# The page's files are built in, and listed in a table that assets.cpp includes. All but the one
# that imports npm's packages go in as they are.
set(page ${PROJECT_SOURCE_DIR}/clients/web)
set(libraries chat/libraries.js)
set(bundled ${CMAKE_CURRENT_BINARY_DIR}/embedded/libraries.js)
find_program(LOCKSTEP_NODE node)
# A glob, so that CMake runs again once npm has.
file(GLOB highlighter CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/node_modules/highlight.js/package.json)
file(GLOB_RECURSE assets CONFIGURE_DEPENDS RELATIVE ${page}
     ${page}/*.html ${page}/*.js ${page}/*.css ${page}/*.svg)
if(LOCKSTEP_NODE AND highlighter)
  set(bundler ${PROJECT_SOURCE_DIR}/scripts/bundle.mjs)
  add_custom_command(
    OUTPUT ${bundled}
    COMMAND ${LOCKSTEP_NODE} ${bundler} ${page}/${libraries} ${bundled}
    DEPENDS ${bundler} ${page}/${libraries} ${PROJECT_SOURCE_DIR}/package-lock.json
    VERBATIM)
else()
  message(WARNING "The web page is left out. It needs Node.js, and `npm ci --ignore-scripts`.")
  list(REMOVE_ITEM assets ${libraries})
endif()
set(declarations "")
set(rows "")
foreach(asset ${assets})
  string(MAKE_C_IDENTIFIER "web/${asset}" name)
  set(file ${page}/${asset})
  if(asset STREQUAL libraries)
    set(file ${bundled})
  elseif(asset STREQUAL page/index.html AND NOT (LOCKSTEP_NODE AND highlighter))
    set(file ${CMAKE_CURRENT_LIST_DIR}/left_out.html)
  endif()
  lockstep_embed(lockstep_server ${name} ${file})
  string(APPEND declarations "std::string_view ${name}();\n")
  string(APPEND rows "    {\"/${asset}\", ${name}},\n")
endforeach()
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/embedded/web_files.inc CONTENT [[
namespace lockstep::embedded {
@declarations@
constexpr std::pair<std::string_view, std::string_view (*)()> webFiles[] = {
@rows@};
}
]] @ONLY)
target_include_directories(lockstep_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
