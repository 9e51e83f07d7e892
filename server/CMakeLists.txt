lockstep_layer(server)
target_link_libraries(lockstep_server PUBLIC lockstep_protocol lockstep_workspace lockstep_sandbox)
target_compile_definitions(lockstep_server PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")

# Each folder names its own dependencies and embedded files.
file(GLOB_RECURSE folders CONFIGURE_DEPENDS folder.cmake)
foreach(folder ${folders})
  include(${folder})
endforeach()

add_executable(lockstep main.cpp)
target_link_libraries(lockstep PRIVATE lockstep_server)
