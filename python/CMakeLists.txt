execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/trivet)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
# With its loops unrolled, the hash keeps up with the memory.
set_source_files_properties(binding/digests.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(_core PRIVATE trivet fmt::fmt)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_dependencies(_core trivet_llvm)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                       INSTALL_RPATH $ORIGIN/lib)

# The build tree holds a working package too. Its Python files are links, so edits show at once.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/trivet trivet/*)
list(REMOVE_ITEM entries __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/trivet/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
# `torch.compile` finds its back ends in the metadata of installed packages.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/trivet.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA CONTENT "Name: trivet\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
     CONTENT "[torch_dynamo_backends]\ntrivet = trivet._torch.dynamo:backend\n")
configure_file(trivet-compare.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/trivet-compare @ONLY)

# A wheel's install prefix is the package's folder, so bin/ and lib/ end up beside this module.
if(SKBUILD)
  install(TARGETS _core DESTINATION .)
endif()
if(TRIVET_WHEEL_TOOLCHAIN)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel/wheel.cmake)
endif()
