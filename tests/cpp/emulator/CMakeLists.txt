add_library(emulator STATIC block.cpp build.cpp emulator.cpp intrinsics.cpp
                            ${PROJECT_SOURCE_DIR}/src/support/half.cpp)
target_include_directories(emulator PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(emulator PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
target_compile_definitions(emulator PRIVATE HOST_COMPILER="${CMAKE_CXX_COMPILER}"
                                            DEVICE_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/device.inc")
# A fortified longjmp refuses to change stacks.
target_compile_options(emulator PRIVATE -O2 -U_FORTIFY_SOURCE)
