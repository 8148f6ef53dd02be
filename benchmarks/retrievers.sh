#!/bin/sh
# The figures of docs/results.md on retrievers. TRAINING is a finished `ravel train cpu`.
# Usage: benchmarks/retrievers.sh DATASET TRAINING OUT
set -eu
data=$1 training=$2 out=$3

run() {
    name=$1
    shift
    ravel evaluate "$data" --out "$out/runs/$name" "$@"
}
row() {
    run "$@" --ranker append --limit 100
}

ravel train adapt --dataset "$data" --out "$out/adapted"
run planner --retriever "$out/adapted"
run reworded --retriever "$out/adapted" -W reworded

# Table 4. The copy spares training the same SFT model again.
[ -d "$out/llava-reid" ] || cp -r "$training" "$out/llava-reid"
ravel train cpu --dataset "$data" --out "$out/llava-reid" --set stages=adapt,lookforward,sft,selector
selector=$out/llava-reid/selector
row selector --retriever "$out/llava-reid" --questioner "$selector"
row top-4 --retriever "$out/llava-reid" --questioner model -Q model="$selector"
row ravel --retriever "$training" --questioner "$training"
ravel train adapt --dataset "$data" --out "$out/heads" --set adapt.probes=false
row unseen --retriever "$out/heads" --questioner "$training"

# Table 2: the witness looks at the target's picture, and scores are averaged with a base model's.
seeing() {
    run "$@" --retriever "$training" --questioner "$training" --limit 20 \
        --witness vision -W model=HuggingFaceTB/SmolVLM-256M-Instruct -W max_tokens=24
}
seeing transfer --ranker append --base google/siglip2-base-patch16-224
seeing vision
