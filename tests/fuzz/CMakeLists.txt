# Every build compiles the targets, so that they keep up with the code.
add_library(lockstep_fuzz_targets OBJECT targets.cpp)
target_link_libraries(lockstep_fuzz_targets PRIVATE lockstep_base)
if(NOT LOCKSTEP_FUZZ)
  return()
endif()

# Only the parsers: instrumenting the whole server would take ten times as long.
file(GLOB parsers RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/workspace/text/*.cpp)
list(APPEND parsers base/digest.cpp base/failure.cpp base/fd.cpp base/text.cpp protocol/framing.cpp
     protocol/json.cpp protocol/json_parse.cpp protocol/schema.cpp sandbox/network/address.cpp
     sandbox/network/egress_request.cpp sandbox/network/hosts.cpp server/http/sse.cpp
     server/journal/chain.cpp server/model/proxy_request.cpp server/policy/shell.cpp
     workspace/patch/chunks.cpp workspace/patch/envelope.cpp workspace/patch/mismatch.cpp
     workspace/patch/replacements.cpp workspace/patch/splicer.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
add_executable(lockstep_fuzz targets.cpp ${parsers})
set_target_properties(lockstep_fuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)
target_include_directories(lockstep_fuzz PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(lockstep_fuzz PRIVATE -fsanitize=fuzzer)
target_link_options(lockstep_fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(lockstep_fuzz PRIVATE fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto)
