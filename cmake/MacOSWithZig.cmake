# A toolchain that compiles for macOS from Linux, for scripts/check_portability.sh. It links nothing.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_CXX_COMPILER "${CMAKE_CURRENT_LIST_DIR}/../scripts/macos_cxx.sh")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
# CMake wants this tool of Apple's to be named, though only an install would run it.
set(CMAKE_INSTALL_NAME_TOOL install_name_tool)
