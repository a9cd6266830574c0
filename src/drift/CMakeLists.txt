lockstep_library(drift
  SOURCES advice.cpp bands.cpp bits.cpp checks.cpp comparable.cpp drift.cpp matching.cpp reading.cpp
          summary_json.cpp summary_page.cpp summary_text.cpp wording.cpp
  PUBLIC lockstep_report
  PRIVATE lockstep_pages lockstep_statistics)
