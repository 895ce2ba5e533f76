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

# NVIDIA's header comes with a toolkit, or with the wheels that PyTorch brings.
find_path(CUDA_HEADERS cuda.h HINTS ${Python_SITELIB}/nvidia/cu13/include /usr/local/cuda/include)
if(CUDA_HEADERS)
  file(STRINGS ${CUDA_HEADERS}/cuda.h is_cuda_13 REGEX "^#define CUDA_VERSION 13")
endif()
if(is_cuda_13)
  add_executable(test_declarations declarations_test.cpp)
  target_include_directories(test_declarations PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(test_declarations SYSTEM PRIVATE ${CUDA_HEADERS})
  target_link_libraries(test_declarations PRIVATE trivet_runtime GTest::gtest_main)
  add_test(NAME declarations COMMAND test_declarations --gtest_brief=1)
  set_tests_properties(declarations PROPERTIES ENVIRONMENT
                       LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand_in)
endif()
