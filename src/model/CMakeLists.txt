lockstep_library(model
  SOURCES archive.cpp blueprint.cpp checkpoint.cpp gpt2.cpp graph.cpp llama.cpp model.cpp neox.cpp placement.cpp
          rotary.cpp rounding.cpp settings.cpp source.cpp taps.cpp torch_errors.cpp trace_guard.cpp
  PUBLIC lockstep_core lockstep_runtime
  PRIVATE deps::torch lockstep_hub lockstep_lowering)
