#!/usr/bin/env bash
# Time every feature, small and large, through Python, the command and HTTP. Use an idle machine.
#
#   benchmarks/all.sh DATASET VIDEO [TRAINING]
#
# DATASET holds JPEGs in imgs/, and peers.py names what it needs installed.
# TRAINING, a finished `ravel train cpu`, adds GRPO beside TRL.
set -euo pipefail
here=$(dirname "$0") pictures=$1/imgs scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

files=("$pictures"/*.jpg)
ravel index "${files[@]:0:1000}" --index "$scratch/index"
python "$here/speed.py" "$pictures"
python "$here/features.py" "$scratch/index" "$pictures"
python "$here/peers.py" "$1"
python "$here/photos.py" "$pictures"
python "$here/scale.py" "$scratch/index" --scratch "$scratch"
python "$here/change.py" "$scratch/1000000" "$pictures"
python "$here/serving.py" "$scratch/index" "$pictures"
python "$here/footage.py" "$2"
time ravel evaluate "$1" --out "$scratch/run"
time ravel diagnose "$scratch/run"
if [ $# -gt 2 ]; then
    python "$here/training.py" "$1" "$3" --states 1 --plain-queries 8
fi
