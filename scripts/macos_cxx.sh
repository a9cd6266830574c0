#!/usr/bin/env bash
# A C++ compiler for macOS on Apple silicon, made of zig's clang, libc++ and copy of Apple's headers.
# zig takes -march for the name of a processor. Its default one, the M1, has all that we ask for.
arguments=()
for argument; do [[ $argument == -march=* ]] || arguments+=("$argument"); done
# It never links, since zig would first spend minutes on building libc++.
exec zig c++ -target aarch64-macos -c -Wno-unused-command-line-argument "${arguments[@]}"
