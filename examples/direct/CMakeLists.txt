cmake_minimum_required(VERSION 3.18)
project(direct C)

find_package(ur-adapter-level-zero-rs 0.1 REQUIRED)
find_path(UR_INCLUDE_DIR unified-runtime/ur_api.h REQUIRED)

add_executable(direct main.c)
target_include_directories(direct SYSTEM PRIVATE "${UR_INCLUDE_DIR}")
target_link_libraries(direct PRIVATE ur-adapter-level-zero-rs::adapter)
