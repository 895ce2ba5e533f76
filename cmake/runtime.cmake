# libtrivet_runtime, shared and static. It needs no library but those of C and C++.
# Unique symbols cannot be made local to the static library, and would clash with a program's.
foreach(folder ${runtime_folders})
  list(APPEND runtime_objects $<TARGET_OBJECTS:${folder}>)
  target_compile_options(${folder} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
endforeach()
# Hidden, so that the compiler, which formats much, still gets libfmt's faster functions.
set_property(SOURCE support/fmt.cpp PROPERTY COMPILE_OPTIONS -fvisibility=hidden)
# All but what takes time in a run is built for size, which keeps the static library under 1 MB too.
set(hot "tensor|half|thread_pool|checksum|cpu/engine|graph_executor|inputs|interpreter|memory_plan")
string(APPEND hot "|memory_pool|vm|roofline|sampler")
foreach(folder ${runtime_folders})
  get_target_property(sources ${folder} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/(${hot})\\.cpp$")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endforeach()

add_library(trivet_runtime SHARED ${runtime_objects})
target_include_directories(trivet_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(trivet_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# The pool's threads outlive any dlclose, so their code must too.
target_link_options(trivet_runtime PRIVATE LINKER:-z,nodelete)

if(SKBUILD)
  return()
endif()

# The static library is one object, linked ahead: each template is in it once, and only Trivet's
# own symbols are left, so that its copy of fmt meets no other.
set(prelinked ${CMAKE_CURRENT_BINARY_DIR}/trivet_runtime.o)
add_custom_command(
  OUTPUT ${prelinked}
  COMMAND ${CMAKE_LINKER} -r --force-group-allocation -T ${CMAKE_CURRENT_LIST_DIR}/prelink.ld
          -o ${prelinked} ${runtime_objects}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --remove-section=.comment --keep-global-symbol=trivet_*
          --keep-global-symbol=_ZN6trivet* --keep-global-symbol=_ZNK6trivet*
          --keep-global-symbol=_ZT?N6trivet* --localize-symbol=_Z*6trivet7runtime*
          --localize-symbol=_Z*6trivet4wire* ${prelinked}
  COMMAND ${CMAKE_STRIP} --strip-unneeded ${prelinked}
  # Relocations keep the local symbols, whose names would be a tenth of the file.
  COMMAND ${CMAKE_NM} ${prelinked} | awk "$2 ~ /^[tdbr]$/ && !seen[$3]++ { print $3, \"_\" NR }"
          > ${prelinked}.names
  COMMAND ${CMAKE_OBJCOPY} --redefine-syms=${prelinked}.names ${prelinked}
  DEPENDS ${runtime_objects} ${CMAKE_CURRENT_LIST_DIR}/prelink.ld
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(trivet_runtime_static STATIC ${prelinked})
add_dependencies(trivet_runtime_static ${runtime_folders})  # Make needs to be told.
set_target_properties(trivet_runtime_static PROPERTIES LINKER_LANGUAGE CXX OUTPUT_NAME trivet_runtime
                      ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(trivet_runtime_static INTERFACE stdc++ m pthread ${CMAKE_DL_LIBS})
