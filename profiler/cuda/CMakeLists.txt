# The two libraries that are loaded into a CUDA job. They need CUDA's headers, and link libc alone.
file(GLOB wheel_includes
  $ENV{VIRTUAL_ENV}/lib/python3*/site-packages/nvidia/*/include
  $ENV{CONDA_PREFIX}/lib/python3*/site-packages/nvidia/*/include)
set(CUDA_HEADER_FOLDERS "" CACHE STRING "More folders to search for CUDA's and CUPTI's headers")
set(searched ${CUDA_HEADER_FOLDERS} ${wheel_includes})
foreach(root $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /opt/cuda
    $ENV{CONDA_PREFIX}/targets/x86_64-linux)
  list(APPEND searched ${root}/include ${root}/extras/CUPTI/include)
endforeach()
find_path(CUDA_INCLUDE cuda.h HINTS ${searched})
find_path(CUPTI_INCLUDE cupti_pcsampling.h HINTS ${searched})
find_path(CUDA_CRT_INCLUDE crt/host_defines.h HINTS ${searched})
find_path(NVTX_INCLUDE nvtx3/nvToolsExt.h HINTS ${searched})

if(CUPTI_INCLUDE)
  file(STRINGS ${CUPTI_INCLUDE}/cupti_version.h version REGEX "^#define CUPTI_API_VERSION ")
  string(REGEX MATCH "[0-9]+" version "${version}")
endif()
include(CheckSymbolExists)
set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
check_symbol_exists(_dl_find_object dlfcn.h HAVE_DL_FIND_OBJECT)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 OR NOT HAVE_DL_FIND_OBJECT)
  message(NOTICE "Leaving out the CUDA profiler: it needs x86-64 and glibc 2.35 or later.")
  return()
elseif(NOT (CUDA_INCLUDE AND CUPTI_INCLUDE AND CUDA_CRT_INCLUDE AND NVTX_INCLUDE) OR version LESS 26)
  message(NOTICE "Leaving out the CUDA profiler: it needs the CUDA, CUPTI and NVTX headers of "
    "CUDA 12.8 or later. Set CUDA_HOME, or activate an environment that has NVIDIA's wheels.")
  return()
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE
  ${CUDA_INCLUDE} ${CUPTI_INCLUDE} ${CUDA_CRT_INCLUDE} ${NVTX_INCLUDE})

# The gate exports every driver function that CUPTI knows, and those that announce another tool.
file(STRINGS ${CUPTI_INCLUDE}/cupti_driver_cbid.h lines REGEX "CUPTI_DRIVER_TRACE_CBID_cu[A-Z]")
list(TRANSFORM lines REPLACE ".*CBID_(cu[A-Za-z0-9_]+).*" "\\1" OUTPUT_VARIABLE names)
list(APPEND names cuGetProcAddress cuGetProcAddress_v2 cuptiSubscribe cuptiSubscribe_v2
  cuptiActivityRegisterCallbacks cuptiActivityRegisterTimestampCallback cuptiActivityEnable
  cuptiActivitySetAttribute cuptiProfilerInitialize cuptiPCSamplingEnable cuptiFinalize)
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE "(.+)" "ENTRY_POINT(\\1)\n")
string(JOIN "" entry_points ${names})
file(CONFIGURE OUTPUT entry_points.inc CONTENT "${entry_points}")

function(add_injected_library name)
  add_library(${name} MODULE ${ARGN} calls.c)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE cuda_headers)
  target_link_options(${name} PRIVATE -static-libgcc -Wl,--exclude-libs,ALL
    -Wl,-z,defs,-z,now,-z,nodelete,--as-needed)
  set_target_properties(${name} PROPERTIES
    C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(stallscope ${name})
endfunction()

file(GLOB gate_sources CONFIGURE_DEPENDS gate/*.c gate/*.S)
add_injected_library(stallscope-gate ${gate_sources})

file(GLOB shim_sources CONFIGURE_DEPENDS shim/*.c)
set(utilities arena.c array.c intern.c map.c text.c utf8.c)
list(TRANSFORM utilities PREPEND ${PROJECT_SOURCE_DIR}/util/)
add_injected_library(stallscope-cuda ${shim_sources} ${utilities} ../wire/wire.c)

add_executable(stallscope-cuda-probe probe.c)
target_link_libraries(stallscope-cuda-probe PRIVATE cuda_headers)
set_target_properties(stallscope-cuda-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(stallscope stallscope-cuda-probe)
