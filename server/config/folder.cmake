lockstep_embed(lockstep_server settingsSchema ${CMAKE_CURRENT_LIST_DIR}/settings.schema.json)
