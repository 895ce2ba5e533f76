# Links for a wheel that needs no LLVM, fmt or libstdc++ of the system. scripts/build_wheel.py turns
# this on, and supplies the toolchain.
set(toolchain ${TRIVET_WHEEL_TOOLCHAIN})

# Each binary holds its own hidden libstdc++. One shared copy would be mixed with whichever the
# process has already loaded, which may be older. Exceptions still cross between the binaries,
# because types are compared by name and the unwinder is the system's.
foreach(target trivet_runtime trivet trivet_llvm trivet_cli _core)
  target_link_options(${target} PRIVATE
    # conda's own specs would put the toolchain's folder in the run path. These lack the sysroot.
    -specs=builtin.specs LINKER:--sysroot=${toolchain}/x86_64-conda-linux-gnu/sysroot
    -B${toolchain}/bin -fuse-ld=lld -L${toolchain}/lib -static-libstdc++ -pthread
    LINKER:--as-needed,--gc-sections,--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
endforeach()

# The same goes for fmt, whose shared library needs a shared libstdc++. The runtime has its own.
add_library(private_fmt OBJECT ${PROJECT_SOURCE_DIR}/src/support/fmt.cpp)
target_link_libraries(private_fmt PRIVATE fmt::fmt)
foreach(target trivet trivet_llvm trivet_cli _core)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:private_fmt>)
endforeach()

# LLD sets up every back end that LLVM was built with. Empty stand-ins keep the unused ones out.
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused AArch64 X86)
set(stand_ins "")
foreach(back_end ${unused})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND stand_ins "void LLVMInitialize${back_end}${part}(void) {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT unused_back_ends.c CONTENT "${stand_ins}")
target_sources(trivet_llvm PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/unused_back_ends.c)

# Archives by path, since the CMake targets of LLD would bring in the shared LLVM.
file(GLOB archives ${toolchain}/lib/libLLVM*.a ${toolchain}/lib/liblld*.a)
set_property(TARGET trivet_llvm PROPERTY LINK_LIBRARIES trivet ${archives}
             ${toolchain}/lib/libz.a ${toolchain}/lib/libzstd.a ${CMAKE_DL_LIBS})

install(DIRECTORY ${toolchain}/bundled DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
