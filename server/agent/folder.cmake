lockstep_embed(lockstep_server systemPrompt ${CMAKE_CURRENT_LIST_DIR}/system_prompt.md)
