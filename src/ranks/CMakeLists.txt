lockstep_library(ranks
  SOURCES launch.cpp lobby.cpp store.cpp team.cpp
  PUBLIC lockstep_core
  PRIVATE deps::torch Threads::Threads)
