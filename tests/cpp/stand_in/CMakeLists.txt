# Stand-ins for NVIDIA's driver and NVRTC. A process gets them by having their folder on
# LD_LIBRARY_PATH, so the same test programs run on a real card.
add_library(stand_in_driver SHARED driver.cpp machine.cpp)
target_include_directories(stand_in_driver PRIVATE ${PROJECT_SOURCE_DIR}/src ..)
target_link_libraries(stand_in_driver PRIVATE emulator)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(stand_in_nvrtc SHARED nvrtc.cpp)
set_target_properties(stand_in_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)

set_target_properties(stand_in_driver stand_in_nvrtc PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
add_custom_target(stand_in DEPENDS stand_in_driver stand_in_nvrtc)
