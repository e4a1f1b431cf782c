# find_package(ur-adapter-level-zero-rs) gives the target ur-adapter-level-zero-rs::adapter.
# Unified Runtime's own headers, such as ur_api.h, come with oneAPI.

if(NOT TARGET ur-adapter-level-zero-rs::adapter)
  get_filename_component(_ur_l0_rs_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(ur-adapter-level-zero-rs::adapter SHARED IMPORTED)
  set_target_properties(ur-adapter-level-zero-rs::adapter PROPERTIES
    IMPORTED_LOCATION "${_ur_l0_rs_prefix}/lib/libur_adapter_level_zero_rs.so"
    IMPORTED_NO_SONAME TRUE
    INTERFACE_INCLUDE_DIRECTORIES "${_ur_l0_rs_prefix}/include")
  unset(_ur_l0_rs_prefix)
endif()
