add_executable(roofline roofline.cpp)
target_include_directories(roofline PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(roofline PRIVATE trivet_runtime fmt::fmt)
