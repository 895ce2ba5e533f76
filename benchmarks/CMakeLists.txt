add_executable(limits limits.cpp)
target_link_libraries(limits PRIVATE fmt::fmt Threads::Threads)
target_compile_options(limits PRIVATE -march=native -ffp-contract=fast)
