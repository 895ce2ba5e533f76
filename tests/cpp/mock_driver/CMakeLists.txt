# Mocks for NVIDIA's driver and NVRTC. A process gets them by having their folder on
# LD_LIBRARY_PATH, so the same test programs run on a real GPU.
add_library(mock_cuda SHARED driver.cpp machine.cpp)
target_include_directories(mock_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src ..)
target_link_libraries(mock_cuda PRIVATE emulator)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock_driver)
add_custom_target(mock_driver DEPENDS mock_cuda)

# Like NVRTC 13.0, none has a run path to its builtins.
function(mock_nvrtc major minor folder)
  set(nvrtc mock_nvrtc_${major}_${minor})
  add_library(${nvrtc} SHARED nvrtc.cpp)
  target_compile_definitions(${nvrtc} PRIVATE NVRTC_MAJOR=${major} NVRTC_MINOR=${minor})
  target_link_libraries(${nvrtc} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${nvrtc} PROPERTIES OUTPUT_NAME nvrtc SOVERSION ${major})
  add_library(${nvrtc}_builtins SHARED builtins.cpp)
  set_target_properties(${nvrtc}_builtins PROPERTIES OUTPUT_NAME nvrtc-builtins
                        SOVERSION ${major}.${minor})
  set_target_properties(${nvrtc} ${nvrtc}_builtins PROPERTIES SKIP_BUILD_RPATH ON
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  add_dependencies(mock_driver ${nvrtc} ${nvrtc}_builtins)
endfunction()

mock_nvrtc(12 9 mock_driver)
mock_nvrtc(12 4 mock_driver/12.4/lib)
mock_nvrtc(13 0 mock_driver/13.0/lib)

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
                       LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/mock_driver)
endif()
