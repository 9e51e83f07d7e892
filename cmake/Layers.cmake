# Adds every source below a folder to the target. With LOCKSTEP_UNITY each folder is one unit, so
# file-local names must differ within a folder.
function(lockstep_add_sources target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  # Platform code is in files named for their platform.
  if(LOCKSTEP_PORTABLE)
    list(FILTER sources EXCLUDE REGEX "_linux\\.cpp$")
  else()
    list(FILTER sources EXCLUDE REGEX "_portable\\.cpp$")
  endif()
  target_sources(${target} PRIVATE ${sources})
  foreach(source ${sources})
    get_filename_component(parent ${source} DIRECTORY)
    file(RELATIVE_PATH group ${PROJECT_SOURCE_DIR} ${parent})
    string(REPLACE "/" "_" group ${group})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# The library lockstep_NAME, from the top-level folder NAME.
function(lockstep_layer name)
  add_library(lockstep_${name} STATIC)
  lockstep_add_sources(lockstep_${name} ${PROJECT_SOURCE_DIR}/${name})
  target_include_directories(lockstep_${name} PUBLIC ${PROJECT_SOURCE_DIR})
endfunction()

# Builds a file into the target as `std::string_view lockstep::embedded::NAME()`.
function(lockstep_embed target name file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DINPUT=${file} -DOUTPUT=${source} -P
            ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${file} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()
