# Installs bin/, lib/, include/ and the CMake package, which has trivet::runtime and trivet::trivet.
# The tree may be moved. The three libraries share a folder, where libtrivet looks for the LLVM one.
include(CMakePackageConfigHelpers)

set_target_properties(trivet_runtime trivet trivet_llvm trivet_cli PROPERTIES
                      INSTALL_RPATH $ORIGIN/../lib INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(trivet_runtime PROPERTIES EXPORT_NAME runtime)
target_compile_features(trivet_runtime INTERFACE cxx_std_20)

install(TARGETS trivet_runtime trivet EXPORT trivet LIBRARY DESTINATION lib
        INCLUDES DESTINATION include)
install(TARGETS trivet_llvm trivet_cli LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
install(DIRECTORY include/trivet DESTINATION include)

write_basic_package_version_file(trivet-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT trivet NAMESPACE trivet:: FILE trivet-config.cmake DESTINATION lib/cmake/trivet)
install(FILES ${PROJECT_BINARY_DIR}/trivet-config-version.cmake DESTINATION lib/cmake/trivet)
