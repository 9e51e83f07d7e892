# Only the headers: the library is loaded on first use, to keep it off the start-up path.
pkg_check_modules(git2 REQUIRED libgit2>=1.5)
target_include_directories(lockstep_workspace SYSTEM PRIVATE ${git2_INCLUDE_DIRS})
target_compile_definitions(lockstep_workspace PRIVATE LOCKSTEP_GIT2_FOLDER="${git2_LIBDIR}")
target_link_libraries(lockstep_workspace PRIVATE OpenSSL::Crypto)
