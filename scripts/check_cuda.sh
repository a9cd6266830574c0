#!/usr/bin/env bash
# On a machine with an NVIDIA GPU: builds, runs every test, evaluates one model on the CPU and on CUDA in both
# numerics, lints the reports, makes the pilots for the tight bands, and runs compute-sanitizer on the exact
# kernels. The model has GPT-2's shape and seeded weights, so nothing is downloaded.
# Usage: scripts/check_cuda.sh [FOLDER]   (its cuda_check and pilots get the reports; by default it is reports)
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh
reports=${1:-reports}/cuda_check
pilots=${1:-reports}/pilots
runs=runs/cuda_check

install_build_tools
install_test_tools
install_python_packages build test
"$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' || fail "This torch sees no CUDA device."
present program compute-sanitizer || fail "Put the CUDA toolkit's compute-sanitizer on the PATH."
build ON
run_tests

"$python" scripts/make_seeded_model.py gpt2 "$runs/seeded-gpt2"

# compare NAME FOLDER FLAG...: evaluates on both devices, with the reports in FOLDER, and lints the pair.
compare() {
  local name=$1 folder=$2 device
  shift 2
  for device in cpu cuda; do
    say "Evaluating: $name on $device"
    build/lockstep evaluate --baseline "$runs/seeded-gpt2" --subject "$runs/seeded-gpt2" --device "$device" \
      --out "$runs/${name}_$device" --report-out "$folder/${name}_$device" "$@"
  done
  build/lockstep drift "$folder/${name}_cpu" "$folder/${name}_cuda" --require-devices cpu,cuda \
    --summary-out "$reports/${name}_drift"
}

sample=(--data samples/measures.txt --seq-len 256 --preview-n 4 --final-n 4)
for numerics in native exact; do
  compare "$numerics" "$reports" --numerics "$numerics" "${sample[@]}"
done

# A rare mismatch shows only in a long run. Its reports are large, so only the summary is kept.
"$python" -c 'import sys, numpy; numpy.save(sys.argv[1], numpy.arange(204800) ** 3 % 1000003 % 50257)' "$runs/ids.npy"
long=(--numerics exact --data "$runs/ids.npy" --seq-len 512 --profile ci)
compare long "$runs" "${long[@]}" --arithmetic 1
compare long_2 "$runs" "${long[@]}" --arithmetic 2

say "Calibrating"
pilot() {
  local name=$1
  shift
  build/lockstep evaluate --baseline "$runs/seeded-gpt2" --subject "$runs/seeded-gpt2" "${sample[@]}" \
    --device "${name#*_}" --out "$runs/$name" --report-out "$pilots/$name" "$@"
}
pilot exact_cpu --numerics exact
pilot float32_cpu
pilot float32_cuda
pilot tf32_cuda --allow-tf32
pilot bfloat16_cuda --dtype bfloat16
program=$PWD/build/lockstep
(cd "$pilots" && "$program" calibrate exact_cpu float32_cpu {float32,tf32,bfloat16}_cuda --bands fp32 --table-out table.md)

for tool in memcheck initcheck synccheck racecheck; do
  say "compute-sanitizer --tool $tool"
  seq 0 $(($(cores) - 1)) | xargs -P 0 -I PART \
    compute-sanitizer --tool "$tool" --error-exitcode 1 build/tests/check_kernels cuda PART "$(cores)"
done
