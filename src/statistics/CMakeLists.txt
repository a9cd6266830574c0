lockstep_library(statistics SOURCES bootstrap.cpp spread.cpp statistics.cpp PUBLIC lockstep_core lockstep_report)
