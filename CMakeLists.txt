cmake_minimum_required(VERSION 3.22)
project(
  lockstep
  VERSION 0.1.0
  DESCRIPTION "A coding-agent backend that editors launch like a language server"
  LANGUAGES CXX)

option(LOCKSTEP_TESTS "Build the tests" ON)
option(LOCKSTEP_UNITY "Compile each folder as one unit: a faster cold build, a slower edit" OFF)
option(LOCKSTEP_FUZZ "Build the libFuzzer program; needs clang" OFF)
option(LOCKSTEP_PORTABLE "Use the code for other systems on Linux too, to test it" OFF)
set(LOCKSTEP_SANITIZERS "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

lockstep_layer(base)
target_link_libraries(lockstep_base PUBLIC fmt::fmt Threads::Threads PRIVATE asio OpenSSL::Crypto ${CMAKE_DL_LIBS})
if(LOCKSTEP_PORTABLE)
  # Where libraries are looked for: Homebrew's two folders, that of MacPorts, and the system's.
  set(folders /opt/homebrew/lib /usr/local/lib /opt/local/lib /usr/lib /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  list(JOIN folders : folders)
  target_compile_definitions(lockstep_base PRIVATE LOCKSTEP_LIBRARY_FOLDERS="${folders}")
endif()

lockstep_layer(protocol)
target_link_libraries(lockstep_protocol PUBLIC lockstep_base PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(workspace)
add_subdirectory(sandbox)
add_subdirectory(server)

include(cmake/Install.cmake)

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
