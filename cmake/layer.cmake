# Libraries injected into a job do not link this: a sanitizer's runtime must be loaded first.
add_library(stallscope_sanitizers INTERFACE)
if(STALLSCOPE_SANITIZE)
  set(flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(stallscope_sanitizers INTERFACE ${flags})
  target_link_options(stallscope_sanitizers INTERFACE ${flags})
endif()

# add_layer(NAME FOLDERS ... LINKS ... [TEXTS ...]) builds stallscope_NAME from the C files under FOLDERS.
# Each dir/name.sql or dir/name.md there becomes a header, "dir/name.sql.h", that defines the
# string name_sql. So does each file in TEXTS.
function(add_layer name)
  cmake_parse_arguments(LAYER "" "" "FOLDERS;LINKS;TEXTS" ${ARGN})
  set(sources)
  foreach(folder ${LAYER_FOLDERS})
    file(GLOB_RECURSE code CONFIGURE_DEPENDS ${folder}/*.c)
    file(GLOB_RECURSE texts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
      ${folder}/*.sql ${folder}/*.md)
    list(APPEND sources ${code})
    list(APPEND LAYER_TEXTS ${texts})
  endforeach()
  foreach(text ${LAYER_TEXTS})
    set(header ${PROJECT_BINARY_DIR}/generated/${text}.h)
    add_custom_command(OUTPUT ${header}
      COMMAND ${CMAKE_COMMAND} -DINPUT=${PROJECT_SOURCE_DIR}/${text} -DOUTPUT=${header}
        -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
      DEPENDS ${text} cmake/embed.cmake)
    list(APPEND sources ${header})
  endforeach()
  if(NOT sources)
    add_library(stallscope_${name} INTERFACE)
    target_link_libraries(stallscope_${name} INTERFACE ${LAYER_LINKS})
    return()
  endif()
  add_library(stallscope_${name} STATIC ${sources})
  target_link_libraries(stallscope_${name} PUBLIC stallscope_sanitizers ${LAYER_LINKS})
endfunction()
