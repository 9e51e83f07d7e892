lockstep_layer(sandbox)
target_link_libraries(lockstep_sandbox PUBLIC lockstep_base PRIVATE OpenSSL::Crypto)

if(NOT LOCKSTEP_PORTABLE)
  pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
  target_link_libraries(lockstep_sandbox PRIVATE PkgConfig::seccomp)
endif()

# The supervisor starts with every command, so it loads nothing but the C library. It is built into
# Lockstep, which stays one file.
add_executable(lockstep_supervisor supervisor/main.cpp)
target_include_directories(lockstep_supervisor PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(lockstep_supervisor PRIVATE -O2 -fno-exceptions -fno-sanitize=all
                                                   -U_GLIBCXX_ASSERTIONS)
target_link_options(lockstep_supervisor PRIVATE -fno-sanitize=all $<$<PLATFORM_ID:Linux>:-s>)
set_target_properties(lockstep_supervisor PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                     ${CMAKE_CURRENT_BINARY_DIR})
lockstep_embed(lockstep_sandbox supervisorImage $<TARGET_FILE:lockstep_supervisor>)
