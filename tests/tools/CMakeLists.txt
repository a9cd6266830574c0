add_executable(tokenize tokenize.cpp)
target_link_libraries(tokenize PRIVATE lockstep_tokenizer)
target_compile_options(tokenize PRIVATE -O0)
set_target_properties(tokenize PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

add_executable(read_gguf read_gguf.cpp)
target_link_libraries(read_gguf PRIVATE lockstep_gguf)
target_compile_options(read_gguf PRIVATE -O0)
set_target_properties(read_gguf PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

# Only scripts/fuzz.sh builds this. It needs Clang.
add_executable(fuzz EXCLUDE_FROM_ALL fuzz.cpp ../unit/fuzz/gguf_target.cpp ../unit/fuzz/targets.cpp ../support/files.cpp)
target_include_directories(fuzz PRIVATE ..)
target_compile_definitions(fuzz PRIVATE LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz PRIVATE ${fuzzed})
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
