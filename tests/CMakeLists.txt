pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC cobble_ops PkgConfig::check)

# tests/engine/test_cache.c becomes the program and the test `engine_cache`.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
foreach(source ${test_sources})
  string(REGEX REPLACE "test_(.*)\\.c$" "\\1" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

add_subdirectory(sweeps)
# They make and remove files by the ten thousand, which on a disk takes twice as long.
set_tests_properties(ingest_merge meta_crash sweeps_node sweeps_writers
                     PROPERTIES WORKING_DIRECTORY /dev/shm)

# The longest start first, so that none runs alone at the end.
set_tests_properties(client_threads engine_cache ingest_input_files ingest_merge meta_crash
                     sweeps_writers PROPERTIES COST 100)
