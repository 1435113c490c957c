# A user's project, which check.sh builds against the installed package.
cmake_minimum_required(VERSION 3.22)
project(program C)
find_package(kiln 0.1 REQUIRED)
add_executable(program program.c)
target_link_libraries(program PRIVATE kiln::kiln kiln::ptx)
