# Finds what the build needs. If anything is missing, it stops with the one line that installs it all.
set(missing)

# need_package(DEBIAN_PACKAGE NAME [find_package's arguments...])
macro(need_package debian name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian})
  endif()
endmacro()

# For libraries that come with no CMake package, or with one that Debian ships broken.
macro(need_header debian header)
  string(MAKE_C_IDENTIFIER ${header}_DIR folder)
  find_path(${folder} ${header})
  if(${folder})
    include_directories(SYSTEM ${${folder}})
  else()
    list(APPEND missing ${debian})
  endif()
endmacro()

find_package(Threads REQUIRED)
need_header(libdlpack-dev dlpack/dlpack.h)
need_header(libxxhash-dev xxhash.h)

if(NOT TRIVET_COMPILER)
  need_header(libfmt-dev fmt/format.h)  # Headers alone, so that a cross build needs no packages.
else()
  need_package(libfmt-dev fmt)
  need_package(nlohmann-json3-dev nlohmann_json)
  need_package(libcli11-dev CLI11)
  need_header(libprotozero-dev protozero/pbf_reader.hpp)
  need_header(libzip-dev zip.h)
  need_package(llvm-22-dev LLVM 22.1 CONFIG HINTS /usr/lib/llvm-22)
  if(LLVM_FOUND)
    need_package(liblld-22-dev LLD CONFIG HINTS ${LLVM_INSTALL_PREFIX})
  else()
    list(APPEND missing liblld-22-dev)  # Its CMake package would stop on the missing LLVM.
  endif()
endif()

if(TRIVET_PYTHON)
  need_package(python3-dev Python 3.10 COMPONENTS Interpreter Development.Module)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Trivet needs libraries that were not found. On Debian 12, install them with\n"
                      "  sudo apt-get install ${missing}\n")
endif()
