#!/usr/bin/env bash
# The runs behind docs/results.md. A rerun resumes.
#   benchmarks/quality.sh market MARKET_DIALOG RUNS
#   benchmarks/quality.sh drawn  DRAWN_SET     RUNS
#   benchmarks/quality.sh models MARKET_DIALOG RUNS    needs `transformers serve --port 8000`
set -euo pipefail
part=$1 data=$2 runs=$3
five=$(dirname "$0")/five-questions.txt

run() { echo "== $1" >&2; ravel evaluate "$data" --precision quick --out "$runs/$1" "${@:2}" | tail -n 1; }

if [[ $part != models ]]; then
  for questioner in planner none once random simrv fixed; do
    run "$questioner" --questioner "$questioner"
  done
fi

if [[ $part == market ]]; then
  run five-append --questioner fixed -Q order="$five" --ranker append
  run terse -W terse
  run reworded -W reworded
  run mistaken -W mistaken=0.15
fi

if [[ $part == models ]]; then
  run chatir --questioner chatir --limit 50
  run plugir --questioner plugir -Q image_size=256 --limit 10 --batch-size 5
  run api --questioner api --limit 10 --batch-size 5 -Q concurrency=1 -Q timeout=300 \
    -Q model="${API_MODEL:-HuggingFaceTB/SmolVLM-256M-Instruct}" -Q url=http://127.0.0.1:8000/v1
fi
