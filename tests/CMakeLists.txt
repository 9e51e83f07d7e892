find_package(doctest REQUIRED)

# Optimising test code costs minutes and buys nothing.
add_compile_options(-O0 -U_FORTIFY_SOURCE)

add_library(lockstep_test_support OBJECT support/main.cpp support/scratch.cpp)
target_link_libraries(lockstep_test_support PUBLIC lockstep_base doctest::doctest)
target_compile_definitions(lockstep_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

foreach(layer base protocol workspace sandbox server)
  add_executable(${layer}_tests)
  lockstep_add_sources(${layer}_tests ${CMAKE_CURRENT_SOURCE_DIR}/${layer})
  target_link_libraries(${layer}_tests PRIVATE lockstep_${layer} lockstep_test_support)
  add_test(NAME ${layer} COMMAND ${layer}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

if(NOT LOCKSTEP_PORTABLE)
  add_subdirectory(fuzz)
endif()
