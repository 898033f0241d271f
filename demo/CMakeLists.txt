add_executable(stallscope-demo demo.c client.c ../cli/readable.c ../cli/terminal.c)
target_link_libraries(stallscope-demo PRIVATE stallscope_mcp)
set_target_properties(stallscope-demo PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
