pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3)
find_library(KILN_BOOST_CONTEXT libboost_context.a REQUIRED)

# A module of its own, so that FFTW is never in a process with NVIDIA's libraries.
add_library(kiln-cpu MODULE
  block.c context.c fault.c fft.c graph.c memory.c module.c services.c stream.c transfer.c)
set_target_properties(kiln-cpu PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${KILN_LIBEXEC_DIR})
# The driver's signatures have parameters that mean nothing here.
target_compile_options(kiln-cpu PRIVATE -Wno-unused-parameter)
set_source_files_properties(block.c services.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_link_libraries(kiln-cpu PRIVATE
  kiln_common kiln_cuda_headers PkgConfig::FFTW ${KILN_BOOST_CONTEXT} Threads::Threads m)
target_link_options(kiln-cpu PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
