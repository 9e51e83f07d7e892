set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_options(-Wall -Wextra -Wshadow -Werror=format-security -Wno-missing-field-initializers
                    -fstack-protector-strong)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # These misfire inside std::optional and std::string once g++ 12 optimises.
  add_compile_options(-Wno-maybe-uninitialized -Wno-restrict)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # It takes a reference into a document for one into the temporary JsonReader that gave it.
    add_compile_options(-Wno-dangling-reference)
  endif()
  if(LOCKSTEP_UNITY)
    # It takes each source that a unit includes for a header.
    add_compile_options(-Wno-subobject-linkage)
  endif()
else()
  # dtl 1.20 has a member that clang rejects though nothing calls it.
  add_compile_options(-fdelayed-template-parsing -Wno-delayed-template-parsing-in-cxx20
                      -Wno-unknown-warning-option)
endif()

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(LOCKSTEP_PORTABLE ON)
endif()
if(LOCKSTEP_PORTABLE)
  add_compile_definitions(LOCKSTEP_PORTABLE)
endif()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(_LIBCPP_VERSION version uses_libcxx)
if(uses_libcxx)
  # Before libc++ 20, std::stop_token and std::jthread are experimental.
  add_compile_options(-fexperimental-library)
endif()

if(NOT APPLE)
  add_link_options(-pie LINKER:-z,relro,-z,now,--as-needed)
endif()

if(LOCKSTEP_SANITIZERS)
  add_compile_options(-fsanitize=${LOCKSTEP_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LOCKSTEP_SANITIZERS})
else()
  add_compile_options("$<$<CONFIG:Release>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=2>")
  # Each is for some processors or compilers only.
  include(CheckCXXCompilerFlag)
  foreach(flag -fstack-clash-protection -fcf-protection -mbranch-protection=standard)
    string(MAKE_C_IDENTIFIER "has${flag}" supported)
    check_cxx_compiler_flag("-Werror ${flag}" ${supported})
    if(${supported})
      add_compile_options(${flag})
    endif()
  endforeach()
endif()

if(LOCKSTEP_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
