
# bench-daemon runs the same trials as two programs: through kiln, and with plain driver calls.
function(bench_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBS" ${ARGN})
  add_executable(bench-${name} ${arg_SOURCES})
  set_target_properties(bench-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(bench-${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(bench-${name} PRIVATE ${arg_LIBS})
endfunction()

bench_program(client SOURCES trials.c side_kiln.c LIBS kiln)
bench_program(direct SOURCES trials.c side_direct.c LIBS kiln_cuda_headers cuda)
bench_program(daemon SOURCES daemon.c group.c rows.c LIBS kiln kiln_test_support Threads::Threads)
add_dependencies(bench-daemon bench-client bench-direct)
bench_program(signal SOURCES signal.c signal_baseline.c signal_latency.c signal_search.c
  LIBS kiln kiln_test_support kiln_device Threads::Threads)

# cuFFTDx is a further baseline where nvcc and NVIDIA's nvidia-mathdx wheel are at hand.
set(KILN_MATHDX "" CACHE PATH "The folder nvidia/mathdx of the nvidia-mathdx wheel")
set(KILN_MATHDX_SM 90 CACHE STRING "The compute capability to build the cuFFTDx baseline for")
if(KILN_MATHDX)
  find_program(KILN_NVCC nvcc REQUIRED HINTS ${KILN_CUDA_INCLUDE}/../bin)
  set(cubin ${PROJECT_BINARY_DIR}/tests/bench-cufftdx.cubin)
  add_custom_command(OUTPUT ${cubin} DEPENDS signal_cufftdx.cu
    COMMAND ${KILN_NVCC} -std=c++17 -cubin -arch=sm_${KILN_MATHDX_SM} -DTARGET_SM=${KILN_MATHDX_SM}0
      -I${KILN_MATHDX}/include -I${KILN_MATHDX}/external/cutlass/include
      ${CMAKE_CURRENT_SOURCE_DIR}/signal_cufftdx.cu -o ${cubin})
  add_custom_target(bench-cufftdx DEPENDS ${cubin})
  add_dependencies(bench-signal bench-cufftdx)
endif()

add_test(NAME bench-smoke COMMAND bench-daemon --smoke)
set_tests_properties(bench-smoke PROPERTIES TIMEOUT 300)
