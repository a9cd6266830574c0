lockstep_library(weights SOURCES checkpoint.cpp rounding.cpp weight.cpp PUBLIC lockstep_core)
add_subdirectory(gguf)
