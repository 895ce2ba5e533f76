# Each folder is a target. DEPENDS names the folders that it may include, along with all that
# those may include; `make lint` holds the sources to that.
function(trivet_folder folder)
  cmake_parse_arguments(ARG "" "" "DEPENDS" ${ARGN})
  string(REPLACE "/" "_" name "${folder}")
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} OBJECT ${sources})
  list(TRANSFORM ARG_DEPENDS REPLACE "/" "_")
  target_link_libraries(${name} PUBLIC ${ARG_DEPENDS})
endfunction()

trivet_folder(support)
trivet_folder(runtime/cuda DEPENDS support)
trivet_folder(runtime DEPENDS runtime/cuda)
target_include_directories(support PUBLIC . ${PROJECT_SOURCE_DIR}/include)
# Its loops must reach the FMA peak in any kind of build.
set_source_files_properties(runtime/limits.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
include(../cmake/runtime.cmake)
if(NOT TRIVET_COMPILER)
  return()
endif()

trivet_folder(report DEPENDS runtime)
trivet_folder(target DEPENDS support)
trivet_folder(expr DEPENDS support)
trivet_folder(graph DEPENDS expr)
trivet_folder(ops DEPENDS graph)
trivet_folder(frontend DEPENDS ops)
trivet_folder(frontend/onnx DEPENDS frontend)
trivet_folder(frontend/mxnet DEPENDS frontend)
trivet_folder(frontend/huggingface DEPENDS frontend)
trivet_folder(zoo/parts DEPENDS frontend/huggingface)
trivet_folder(zoo/text DEPENDS zoo/parts)
trivet_folder(zoo/vision DEPENDS zoo/parts)
trivet_folder(zoo DEPENDS zoo/text zoo/vision)
trivet_folder(passes DEPENDS ops target)
trivet_folder(loop DEPENDS expr)
trivet_folder(backend DEPENDS ops loop target)
trivet_folder(backend/cpu DEPENDS backend)
trivet_folder(backend/cpu/llvm DEPENDS backend/cpu)
trivet_folder(backend/cuda DEPENDS backend)
trivet_folder(driver DEPENDS runtime frontend/onnx frontend/mxnet zoo passes backend/cpu backend/cuda)
trivet_folder(cli DEPENDS driver)

target_link_libraries(support PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(frontend PUBLIC nlohmann_json::nlohmann_json)
target_link_libraries(cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(driver PRIVATE TRIVET_VERSION="${PROJECT_VERSION}")
target_include_directories(backend_cpu_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

# The profile's page is compiled in, as a string.
file(READ report/page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.html)
configure_file(report/page_html.h.in report/page_html.h @ONLY)
target_include_directories(report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(report PRIVATE nlohmann_json::nlohmann_json)

# So is what precedes every CUDA kernel.
set(prelude "")
foreach(name types intrinsics operations)
  file(READ backend/cuda/${name}.cuh text)
  string(APPEND prelude "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS backend/cuda/${name}.cuh)
endforeach()
configure_file(backend/cuda/prelude.h.in backend/cuda/prelude.h @ONLY)
target_include_directories(backend_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_library(trivet SHARED)
foreach(name target expr graph ops frontend frontend_onnx frontend_mxnet frontend_huggingface
             zoo_parts zoo_text zoo_vision zoo passes loop backend backend_cpu backend_cuda driver
             report)
  target_sources(trivet PRIVATE $<TARGET_OBJECTS:${name}>)
endforeach()
target_link_libraries(trivet PUBLIC trivet_runtime PRIVATE fmt::fmt zip ${CMAKE_DL_LIBS})

# libtrivet opens this, from its own folder, at the first CPU compile. Nothing else needs LLVM.
add_library(trivet_llvm MODULE $<TARGET_OBJECTS:backend_cpu_llvm>)
target_link_libraries(trivet_llvm PRIVATE trivet fmt::fmt lldELF lldCommon LLVM)
target_link_options(trivet_llvm PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)

add_executable(trivet_cli $<TARGET_OBJECTS:cli>)
set_target_properties(trivet_cli PROPERTIES OUTPUT_NAME trivet)
target_link_libraries(trivet_cli PRIVATE trivet fmt::fmt)
add_dependencies(trivet_cli trivet_llvm)
