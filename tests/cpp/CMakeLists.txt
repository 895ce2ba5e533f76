find_package(GTest REQUIRED)

# One program per folder. A slow one runs in as many shards as a third argument says.
function(trivet_tests folder library)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${sources})
  target_include_directories(test_${folder} PRIVATE ${PROJECT_SOURCE_DIR}/src .)
  target_link_libraries(test_${folder} PRIVATE ${library} fmt::fmt GTest::gmock GTest::gtest_main)
  # Optimising the tests would only make them slower to build.
  target_compile_options(test_${folder} PRIVATE -O0)
  if(ARGC EQUAL 2)
    add_test(NAME ${folder} COMMAND test_${folder} --gtest_brief=1)
    return()
  endif()
  math(EXPR last "${ARGV2} - 1")
  foreach(shard RANGE ${last})
    add_test(NAME ${folder}_${shard} COMMAND test_${folder} --gtest_brief=1)
    set_property(TEST ${folder}_${shard} PROPERTY ENVIRONMENT GTEST_TOTAL_SHARDS=${ARGV2}
                 GTEST_SHARD_INDEX=${shard})
  endforeach()
endfunction()

trivet_tests(runtime trivet_runtime)
# Only the compiler has these two, but they need nothing else of it.
target_sources(test_runtime PRIVATE ${PROJECT_SOURCE_DIR}/src/driver/program/listing.cpp
                                    ${PROJECT_SOURCE_DIR}/src/driver/program/merge.cpp)
add_library(sample_kernels MODULE runtime/kernels/sample_kernels.cpp)
target_include_directories(sample_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_runtime PRIVATE SAMPLE_KERNELS="$<TARGET_FILE:sample_kernels>"
                           FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
add_dependencies(test_runtime sample_kernels)

trivet_tests(compiler trivet)
add_dependencies(test_compiler trivet_llvm)
target_compile_definitions(test_compiler PRIVATE SOURCES="${PROJECT_SOURCE_DIR}/src")
trivet_tests(kernels trivet 4)
add_dependencies(test_kernels trivet_llvm)

trivet_tests(fuzz trivet)
target_sources(test_fuzz PRIVATE kernels/harness.cpp)
add_dependencies(test_fuzz trivet_llvm)

add_subdirectory(emulator)
add_subdirectory(mock_driver)

# A sample of the cases on the emulated GPU, in two halves that can run at once. It leaves out those
# that were written for a CPU's schedules. `make test-emulated` runs everything.
foreach(half 0 1)
  add_test(NAME emulated_kernels_${half}
           COMMAND test_kernels --gtest_brief=1 --gtest_filter=-ChainedWindows*:Blockings*:NewMicrokernel*:Panels*:Winograd*)
  set_property(TEST emulated_kernels_${half} PROPERTY ENVIRONMENT
               LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/mock_driver TRIVET_TEST_TARGET=cuda
               TRIVET_TEST_SAMPLE=1 GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=${half})
endforeach()

option(TRIVET_LIBFUZZER "Build the fuzzers of the readers, which needs clang" OFF)
if(TRIVET_LIBFUZZER)
  add_subdirectory(readers)
endif()
