find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

# A header-only library that ships no CMake package.
function(lockstep_find_headers name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  add_library(${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${name} INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

lockstep_find_headers(asio asio.hpp)
target_compile_definitions(asio INTERFACE ASIO_STANDALONE ASIO_DISABLE_CO_AWAIT)
