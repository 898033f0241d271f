pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Tests find the binary, the tree and the reference data through these. The reference data lives
# outside the repository; a test that lacks it exits with 77 and shows as skipped.
set(test_environment
  STALLSCOPE_BIN=$<TARGET_FILE:stallscope>
  STALLSCOPE_SOURCE=${PROJECT_SOURCE_DIR}
  STALLSCOPE_BUILD=${PROJECT_BINARY_DIR}
  STALLSCOPE_SHARED=${PROJECT_SOURCE_DIR}/../shared
  PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support
  PYTHONDONTWRITEBYTECODE=1)

function(add_project_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${test_environment}" SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC stallscope_mcp PkgConfig::CMOCKA)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_project_test(${name} ${name})
endforeach()

file(GLOB end_to_end_tests CONFIGURE_DEPENDS e2e/*_test.py)
foreach(script ${end_to_end_tests})
  get_filename_component(name ${script} NAME_WE)
  add_project_test(e2e_${name} ${Python3_EXECUTABLE} ${script})
endforeach()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
