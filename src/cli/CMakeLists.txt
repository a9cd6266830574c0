add_executable(lockstep
  audit.cpp bisect.cpp calibrate.cpp compare.cpp completion.cpp console.cpp doctor.cpp drift.cpp evaluate.cpp
  evaluation.cpp flags.cpp instrument.cpp main.cpp pack.cpp perplexity.cpp probe.cpp study.cpp sweep.cpp verify.cpp)
target_link_libraries(lockstep
  PRIVATE lockstep_core lockstep_diagnose lockstep_drift lockstep_engine lockstep_evidence lockstep_model
          lockstep_serving lockstep_sweep lockstep_training CLI11::CLI11)
# Nothing here is worth the time that optimising CLI11's templates takes.
target_compile_options(lockstep PRIVATE -O0)
