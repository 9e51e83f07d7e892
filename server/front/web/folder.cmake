# The page's files are built in as they are, and listed in a table that assets.cpp includes.
set(page ${PROJECT_SOURCE_DIR}/clients/web)
file(GLOB_RECURSE assets CONFIGURE_DEPENDS RELATIVE ${page}
     ${page}/*.html ${page}/*.js ${page}/*.css ${page}/*.svg)
set(declarations "")
set(rows "")
foreach(asset ${assets})
  string(MAKE_C_IDENTIFIER "web/${asset}" name)
  lockstep_embed(lockstep_server ${name} ${page}/${asset})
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
