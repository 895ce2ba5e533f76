# Coverage is taken only where files are read: it slows the code that it watches.
foreach(name ir_expr ir_graph ir_primitives ir_reference ops io frontend frontend_onnx
             frontend_mxnet frontend_huggingface frontend_gguf models_gguf format
             runtime_exec runtime)
  target_compile_options(${name} PRIVATE -O1 -fsanitize=fuzzer-no-link)
endforeach()
target_compile_options(support PRIVATE -O1)

add_library(fuzzing STATIC fuzzing.cpp)
target_include_directories(fuzzing PUBLIC ${PROJECT_SOURCE_DIR}/src ..)
target_link_libraries(fuzzing PUBLIC trivet fmt::fmt)
target_compile_options(fuzzing PUBLIC -O1)
target_link_options(fuzzing INTERFACE -fsanitize=fuzzer)

add_custom_target(fuzzers)
foreach(name artifact gguf mxnet npy onnx safetensors text)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzzing)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
