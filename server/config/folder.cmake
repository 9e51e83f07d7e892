lockstep_embed(lockstep_server settingsSchema ${CMAKE_CURRENT_LIST_DIR}/settings.schema.json)
lockstep_embed(lockstep_server teamPolicySchema ${CMAKE_CURRENT_LIST_DIR}/team_policy.schema.json)
