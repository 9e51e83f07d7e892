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
