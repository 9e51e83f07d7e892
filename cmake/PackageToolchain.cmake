# For `./dev package`, which installs the compiler and the libraries in $TOOLCHAIN.
set(toolchain $ENV{TOOLCHAIN})
file(GLOB compiler ${toolchain}/bin/*-conda-linux-gnu-g++)
if(NOT toolchain OR NOT compiler)
  message(FATAL_ERROR "This preset needs the toolchain that `./dev package` installs.")
endif()
get_filename_component(triple ${compiler} NAME)
string(REPLACE "-g++" "" triple ${triple})

set(CMAKE_CXX_COMPILER ${compiler})
set(CMAKE_CXX_FLAGS_INIT "-isystem ${toolchain}/extra/include -ffile-prefix-map=${toolchain}=toolchain")
string(APPEND CMAKE_CXX_FLAGS_INIT " -DLOCKSTEP_CARRIES_LIBRARIES")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-rpath-link,${toolchain}/lib")
set(CMAKE_SKIP_RPATH ON)

# Nothing may come from the system that builds.
set(CMAKE_FIND_ROOT_PATH ${toolchain} ${toolchain}/extra ${toolchain}/${triple}/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${toolchain}/lib/pkgconfig:${toolchain}/share/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
