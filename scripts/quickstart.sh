#!/usr/bin/env bash
# Installs what is missing, builds, evaluates distilgpt2 twice in each numerics on the sample text, and lints
# the reports: native ones against a band, and exact ones for equal digests.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

install_build_tools
install_python_packages build
build OFF

out=runs/quickstart
evaluate() {
  local name=$1
  shift
  say "Evaluating distilgpt2 with $*"
  build/lockstep evaluate --allow-network --baseline distilgpt2 --subject distilgpt2 \
    --preset sample --out "$out/$name" --report-out "$out/$name/report" "$@"
}

# `auto` is a GPU that can run those numerics, and otherwise the CPU again.
left_out=()
for numerics in native exact; do
  evaluate "${numerics}_cpu" --numerics "$numerics" --device cpu --batch-size 1
  evaluate "${numerics}_auto" --numerics "$numerics" --device auto --batch-size 4
  say "Checking the drift between the two $numerics runs"
  build/lockstep drift "$out/${numerics}_cpu/report" "$out/${numerics}_auto/report" \
    --summary-out "$out/${numerics}_drift"
  device=$("$python" -c 'import json, sys; print(json.load(sys.stdin)["meta"]["device"])' \
    <"$out/${numerics}_auto/report/evaluation.report.json")
  [ "$device" != cpu ] || left_out+=("$numerics")
done

say "Done. The program is build/lockstep, and the reports are in $out"
for numerics in ${left_out[@]+"${left_out[@]}"}; do
  echo "Left out: $numerics numerics on a GPU, so both $numerics runs were on the CPU. \`build/lockstep doctor\` says why." >&2
done
