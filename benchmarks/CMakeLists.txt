add_executable(limits limits.cpp)
target_include_directories(limits PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(limits PRIVATE trivet_runtime fmt::fmt)
