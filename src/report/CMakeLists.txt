lockstep_library(report
  SOURCES conditions.cpp read.cpp report.cpp sweep_folder.cpp tokens.cpp verdict.cpp write.cpp
  PUBLIC lockstep_core)
