lockstep_embed(lockstep_server modelCatalog ${CMAKE_CURRENT_LIST_DIR}/catalog.json)
