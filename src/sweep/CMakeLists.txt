lockstep_library(sweep
  SOURCES forms.cpp page.cpp summary.cpp
  PUBLIC lockstep_report
  PRIVATE lockstep_pages lockstep_statistics)
