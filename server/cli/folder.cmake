find_package(CLI11 REQUIRED)
target_link_libraries(lockstep_server PRIVATE CLI11::CLI11)
# CLI11 takes as long to compile as the rest of the folder, which should not wait for it.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
