#!/usr/bin/env bash
# From Linux, holds the code to what other machines have: conda-forge's newest compiler, CMake and libraries,
# and macOS on Apple silicon. docs/developing.md says what that covers.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

out=$PWD/build/portability
[ "$(uname)" = Linux ] || fail "This check runs on Linux. On a Mac, run scripts/test.sh."
install_build_tools
install_python_packages build
install_newest_libraries "$out/newest"
PATH=$out/newest/bin:$PATH

# configure FOLDER OPTION...: with no optimisation, which would take most of the time and find nothing here.
configure() {
  local folder=$1
  shift
  cmake -S . -B "$out/$folder" -G Ninja --log-level=WARNING -DPython3_EXECUTABLE="$python" -DLOCKSTEP_CUDA=OFF \
    -DCMAKE_PREFIX_PATH="$out/newest" -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_SCAN_FOR_MODULES=OFF "$@"
}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(cores)}
compile() { ninja -C "$out/$1" -j "$jobs" "${@:2}"; }

say "Compiling every source of the program for macOS, without making code"
export ZIG_GLOBAL_CACHE_DIR=$out/zig-cache
configure macos --toolchain "$PWD/cmake/MacOSWithZig.cmake" -DLOCKSTEP_BUILD_TESTS=OFF \
  -DCMAKE_CXX_FLAGS_NONE=-fsyntax-only
mapfile -t objects < <(ninja -C "$out/macos" -t targets all | grep -o '^src/.*\.o')
compile macos "${objects[@]:?}"

say "Building and testing the parts that call the newest libraries"
parts=(core hub tokenizer data)
configure linux -DCMAKE_CXX_COMPILER="$out/newest/bin/g++"
compile linux "${parts[@]/#/test_}"
ctest --test-dir "$out/linux" --output-on-failure --no-tests=error --parallel "$jobs" \
  --tests-regex "^($(IFS='|' && echo "${parts[*]}"))\$"
