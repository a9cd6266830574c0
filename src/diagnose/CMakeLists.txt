# The part that reads other machines' recordings. It needs no LibTorch, so it can be fuzzed.
lockstep_library(recordings SOURCES diagnosis.cpp divergence.cpp recording.cpp PUBLIC lockstep_core)

lockstep_library(diagnose
  SOURCES batch_study.cpp bisect.cpp causes.cpp compare.cpp cost_study.cpp doctor.cpp probe.cpp self_test.cpp
          sum_order.cpp sum_order_plot.cpp workloads.cpp
  PUBLIC lockstep_core lockstep_recordings
  PRIVATE deps::torch lockstep_config lockstep_data lockstep_drift lockstep_engine lockstep_evidence
          lockstep_lowering lockstep_model lockstep_runtime lockstep_tokenizer)
