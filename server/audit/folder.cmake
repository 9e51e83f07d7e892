target_link_libraries(lockstep_server PRIVATE OpenSSL::Crypto)
