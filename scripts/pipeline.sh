#!/usr/bin/env bash
# The steps of examples/github-actions.yml, for any CI system. They work in runs/pipeline.
#
#   pipeline.sh evaluate DEVICE FLAG...   evaluates there in both numerics. The flags go to `lockstep evaluate`
#   pipeline.sh publish DEVICES FLAG...   lints the reports, packs them, and writes the job summary. DEVICES,
#                                         as in cpu,cuda, must all be there, and pass their gates. The flags go to `lockstep pack`
#
# SIGNING_KEY holds the text of an Ed25519 key. LOCKSTEP names the program, if it is not this project's build.
set -euo pipefail
lockstep=${LOCKSTEP:-$(dirname "$0")/../build/lockstep}
work=runs/pipeline

# Moves an earlier result to $work/previous, so that a step that fails leaves nothing to be taken for its own.
# It is kept as a tar file, in which no CI system finds a JUnit file to collect.
withdraw() {
  [ -n "$(ls "$1" 2>/dev/null)" ] || return 0
  mkdir -p "$work/previous"
  tar -cf "$work/previous/${1##*/}.tar" -C "${1%/*}" -- "${1##*/}"
  rm -rf "$1"
}

# The names of a device's reports. MPS has no exact numerics.
reports_of() {
  [ "$1" = mps ] || echo "exact_${1/:/}"
  echo "native_${1/:/}"
}

evaluate() {
  local device=$1 name status=0 flags=() of_exact=()
  shift
  while [ $# -gt 0 ]; do
    case $1 in
      --arithmetic) of_exact+=("$1" "${2-}") && shift ;;
      --arithmetic=*) of_exact+=("$1") ;;
      *) flags+=("$1") ;;
    esac
    shift || break
  done
  for name in $(reports_of "$device"); do withdraw "$work/reports/$name"; done
  for name in $(reports_of "$device"); do
    set -- ${flags[@]+"${flags[@]}"}
    [ "${name%%_*}" = native ] || set -- "$@" ${of_exact[@]+"${of_exact[@]}"}
    "$lockstep" evaluate "$@" --device "$device" --numerics "${name%%_*}" \
      --out "$work/logs/$name" --report-out "$work/reports/$name" || status=$?
  done
  return $status
}

summarise() { cat >>"${GITHUB_STEP_SUMMARY:-$work/summary.md}"; }

# give_up STATUS REASON
give_up() {
  printf '%s\n' "$2" >&2
  printf '# Device drift\n\n**FAIL: no pack was made.** %s\n' "$2" | summarise
  exit "$1"
}

publish() {
  local devices=$1 folder name status=0
  shift
  mkdir -p "$work"
  withdraw "$work/evidence"
  rm -f "$work/summary.md"
  : "${SIGNING_KEY:?must hold the key that signs the pack}"
  # A device with no report at all is for --require-devices to find.
  for folder in "$work"/reports/{exact,native}_*; do
    [ -d "$folder" ] || continue
    for name in $(reports_of "${folder##*_}"); do
      [ -f "$work/reports/$name/evaluation.report.json" ] ||
        give_up 2 "The report ${name//[^a-z0-9_]/?} is absent: its run failed, or has not ended."
    done
  done
  # The exact reports sort first, so one of them is the reference.
  "$lockstep" pack "$work"/reports/* --require-devices "$devices" --require-gates --out "$work/evidence" \
    --key <(printf '%s\n' "$SIGNING_KEY") "$@" || status=$?
  [ -d "$work/evidence" ] || give_up $status "The reports could not be packed, for the reason in the log."
  summarise <"$work/evidence/drift/drift.md"
  return $status
}

case ${1:-}:${2:+given} in
  evaluate:given | publish:given) "$@" ;;
  *)
    sed -n '2,8s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
