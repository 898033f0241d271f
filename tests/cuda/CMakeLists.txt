# The shim and the collector, against a fake driver and CUPTI.
if(NOT TARGET cuda_headers)
  add_project_test(cuda_profiler sh -c "echo the CUDA profiler was not built && exit 77")
  return()
endif()

add_library(fake_cuda SHARED fake_driver.c)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_library(fake_cupti SHARED fake_cupti.c fake_sampling.c ${PROJECT_SOURCE_DIR}/util/array.c)
set_target_properties(fake_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13)
target_link_libraries(fake_cupti PRIVATE fake_cuda)

add_executable(fake_job fake_job.c)
add_executable(fake_job_linked fake_job.c)
target_compile_definitions(fake_job_linked PRIVATE LINKED)
target_link_libraries(fake_job_linked PRIVATE fake_cuda)
# A job with a sanitizer's runtime, which is particular about preloaded libraries.
add_executable(fake_job_sanitized fake_job.c)
target_link_libraries(fake_job_sanitized PRIVATE stallscope_sanitizers)

foreach(target fake_cuda fake_cupti fake_job fake_job_linked fake_job_sanitized)
  target_link_libraries(${target} PRIVATE cuda_headers)
  target_compile_definitions(${target} PRIVATE CUDA_ENABLE_DEPRECATED)
  target_compile_options(${target} PRIVATE -g -fno-optimize-sibling-calls -Wno-deprecated-declarations)
  target_link_options(${target} PRIVATE -Wl,-Bsymbolic)
endforeach()

# Real cubins, to check source lines against NVIDIA's own reader.
find_program(NVCC nvcc HINTS ${CUDA_INCLUDE}/../bin)
find_library(REAL_CUPTI cupti HINTS ${CUPTI_INCLUDE}/../lib64 ${CUPTI_INCLUDE}/../lib)
if(NVCC AND REAL_CUPTI)
  set(planted ${PROJECT_SOURCE_DIR}/tests/workloads/planted.cu)
  set(compile ${NVCC} -arch=sm_90 -lineinfo ${planted})
  add_custom_command(OUTPUT planted.cubin speed.fatbin size.fatbin
    COMMAND ${compile} -cubin -o planted.cubin
    COMMAND ${compile} -fatbin -Xfatbin=-compress-all --compress-mode=speed -o speed.fatbin
    COMMAND ${compile} -fatbin -Xfatbin=-compress-all --compress-mode=size -o size.fatbin
    DEPENDS ${planted})
  add_executable(cubin_test cubin_test.c planted.cubin)
  target_link_libraries(cubin_test PRIVATE test_support cuda_headers ${REAL_CUPTI})
  add_project_test(cubin_test cubin_test)
else()
  add_project_test(cubin_test sh -c "echo nvcc or libcupti is absent && exit 77")
endif()

file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  add_project_test(cuda_${name} ${Python3_EXECUTABLE} ${script})
endforeach()
