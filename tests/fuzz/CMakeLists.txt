# libFuzzer needs clang, so the fuzzers are a second build of the tree, with STALLSCOPE_FUZZ.
if(STALLSCOPE_FUZZ)
  add_executable(stallscope-fuzz fuzz.c)
  target_link_libraries(stallscope-fuzz PRIVATE stallscope_profiler -fsanitize=fuzzer)
  set_target_properties(stallscope-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  return()
endif()

# Compiled here too, for the warnings and clang-tidy.
add_library(fuzz_targets OBJECT fuzz.c)
target_link_libraries(fuzz_targets PRIVATE stallscope_profiler)

add_project_test(fuzz ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/run.py
  --build ${PROJECT_BINARY_DIR}/fuzz)
set_tests_properties(fuzz PROPERTIES COST 1000)
