lockstep_library(pages
  SOURCES charts.cpp contrast.cpp divergence.cpp evaluation.cpp excerpt.cpp html.cpp plots.cpp
  PUBLIC lockstep_report lockstep_statistics)
