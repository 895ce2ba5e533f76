# Installs bin/, lib/, include/, pkg-config's files and the CMake package. The tree may be moved.
# The shared libraries have one folder, where libtrivet looks for the LLVM one.
include(CMakePackageConfigHelpers)

set(libraries trivet_runtime)
set(pkg_config_names trivet-runtime)
set_target_properties(trivet_runtime PROPERTIES EXPORT_NAME runtime)
if(TRIVET_COMPILER)
  set_target_properties(trivet_runtime trivet trivet_llvm trivet_cli PROPERTIES
                        INSTALL_RPATH $ORIGIN/../lib INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS trivet_llvm trivet_cli LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
  list(APPEND libraries trivet)
  list(APPEND pkg_config_names trivet)
endif()
if(TARGET trivet_runtime_static)
  set_target_properties(trivet_runtime_static PROPERTIES EXPORT_NAME runtime_static)
  list(APPEND libraries trivet_runtime_static)
  foreach(name ${pkg_config_names})
    configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
  endforeach()
endif()
foreach(library ${libraries})
  target_compile_features(${library} INTERFACE cxx_std_20)
endforeach()

install(TARGETS ${libraries} EXPORT trivet LIBRARY DESTINATION lib ARCHIVE DESTINATION lib
        INCLUDES DESTINATION include)
install(DIRECTORY include/trivet DESTINATION include)
# For programs in C that have no DLPack of their own.
install(FILES ${dlpack_dlpack_h_DIR}/dlpack/dlpack.h DESTINATION include/trivet)

write_basic_package_version_file(trivet-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT trivet NAMESPACE trivet:: FILE trivet-config.cmake DESTINATION lib/cmake/trivet)
install(FILES ${PROJECT_BINARY_DIR}/trivet-config-version.cmake DESTINATION lib/cmake/trivet)
