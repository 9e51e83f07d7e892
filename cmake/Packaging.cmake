set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(data ${CMAKE_INSTALL_DATADIR})

install(TARGETS lockstep)
install(FILES ${packaging}/lockstep.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${packaging}/completions/lockstep.bash DESTINATION ${data}/bash-completion/completions
        RENAME lockstep)
install(FILES ${packaging}/completions/_lockstep DESTINATION ${data}/zsh/site-functions)
install(FILES server/config/settings.schema.json server/config/team_policy.schema.json
              docs/protocol.schema.json DESTINATION ${data}/lockstep)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DOCDIR} USE_SOURCE_PERMISSIONS)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Lockstep maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps cannot see the libraries that are loaded on first use.
pkg_check_modules(git2 REQUIRED libgit2)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" git2_series ${git2_VERSION})
set(CPACK_DEBIAN_PACKAGE_DEPENDS "bubblewrap, ca-certificates, libcurl4, libgit2-${git2_series}")
string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS
       ", libgumbo1 | libgumbo2 | libgumbo3, libstb0 | libstb0t64, libwebp7, libutf8proc2 | libutf8proc3")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "git")
include(CPack)
