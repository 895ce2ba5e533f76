find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(LLVM 22.1 CONFIG REQUIRED HINTS /usr/lib/llvm-22)
find_package(LLD CONFIG REQUIRED HINTS /usr/lib/llvm-22)
