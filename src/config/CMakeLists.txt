lockstep_library(config SOURCES config.cpp PUBLIC lockstep_core lockstep_report)
