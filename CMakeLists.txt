cmake_minimum_required(VERSION 3.25)
project(trivet VERSION 0.1.0 LANGUAGES C CXX)

option(TRIVET_TESTS "Build the C++ tests" OFF)
option(TRIVET_PYTHON "Build the Python module" OFF)
option(TRIVET_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                    -fno-semantic-interposition $<$<BOOL:${TRIVET_WERROR}>:-Werror>)
# g++ 12 reports overlaps in std::string's operator+ that cannot happen (its bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

include(cmake/dependencies.cmake)
add_subdirectory(src)
if(TRIVET_PYTHON)
  add_subdirectory(python)
endif()
if(TRIVET_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
