lockstep_library(evidence
  SOURCES audit.cpp calibrate.cpp calibration_summary.cpp checksums.cpp manifest.cpp open_pack.cpp pack.cpp
          pack_page.cpp schema.cpp signature.cpp
  PUBLIC lockstep_data lockstep_drift lockstep_report
  PRIVATE lockstep_pages lockstep_statistics lockstep_sweep OpenSSL::Crypto)
