#!/usr/bin/env bash
# Installs the last commit in each way of docs/install.md, moves its checkout away, and runs the main job with
# each install. It builds three times, and needs about 20 GB in TMPDIR.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh
install_build_tools
install_venv

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet . "$work/checkout"
cd "$work"
python3 -m venv venv

# main_job NAME PROGRAM
main_job() {
  say "Running the $1 install"
  mv checkout moved
  for batch in 1 4; do
    "$2" evaluate --allow-network --baseline distilgpt2 --subject distilgpt2 --preset sample --numerics exact \
      --batch-size $batch --report-out "reports/$1_$batch"
  done
  "$2" drift reports/* --bands fp32
  mv moved checkout
}

venv/bin/pip install --quiet ./checkout
main_job pip venv/bin/lockstep
venv/bin/pip uninstall --quiet --yes lockstep
venv/bin/pip install --quiet --no-cache-dir scikit-build-core gguf
venv/bin/pip install --quiet --no-cache-dir --no-build-isolation "git+file://$work/checkout"
main_job git venv/bin/lockstep

cmake -S checkout -B checkout/build -G Ninja -DPython3_EXECUTABLE="$work/venv/bin/python" -DLOCKSTEP_BUILD_TESTS=OFF
cmake --build checkout/build --parallel "$(cores)"
cmake --install checkout/build --prefix "$work/prefix"
main_job cmake prefix/bin/lockstep

cp -r checkout/examples/library example
rm -rf checkout
cmake -S example -B example/build -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build example/build
example/build/example distilgpt2
say "All three installs work"
