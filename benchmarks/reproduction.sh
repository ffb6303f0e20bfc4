#!/usr/bin/env bash
# The runs behind docs/reproduction.md, which take hours on a CPU. Arguments, such as --data FOLDER, go to table2.py.
# Finished methods are skipped, and the rest would meet a classifier that is tuned anew. On another machine,
# delete a cell's file in benchmarks/results/table2 before adding to it.
set -euo pipefail
cd "$(dirname "$0")/.."
given=("$@")

# Shortened schedules. Those of the autoencoders keep the product of steps and learning rate.
topk_1000='"topk_sae": {"steps": 1000, "learning_rate": 1e-3, "final_learning_rate": 1e-5}'
topk_2000='"topk_sae": {"steps": 2000, "learning_rate": 5e-4, "final_learning_rate": 5e-6}'
baselines='"conceptshap": {"steps": 3500}, "hiconcept": {"steps": 3500}'
# HI-Concept again, for the steps that 100 epochs of the whole set would take.
longer=(--out benchmarks/results/table2/longer --methods hiconcept)

cell() {
    python benchmarks/table2.py --out benchmarks/results/table2 --seeds 42 43 44 --repeat-under 120 \
        --train-size 9000 --test-size 1500 --tune-steps 100 "$@" "${given[@]}"
}
distilbert() {
    cell distilbert/distilbert-base-uncased --tune-options '{"learning_rate": 6e-5, "held_out": 0.01}' "$@"
}
news() {
    distilbert --datasets ag_news --max-length 32 --tune-steps 60 "$@"
}
imdb() {
    distilbert --datasets imdb --max-length 96 --train-size 1500 --test-size 750 \
        --tune-options '{"learning_rate": 4e-5, "held_out": 0.01, "per_device_train_batch_size": 8}' "$@"
}

news --method-options "{$topk_2000}"
news "${longer[@]}" --method-options '{"hiconcept": {"steps": 93700}}'
distilbert --datasets tweeteval_sentiment --max-length 40 --method-options "{$topk_2000}"
distilbert --datasets tweeteval_offensive --max-length 32 --method-options "{$topk_1000, $baselines}"
imdb
imdb "${longer[@]}" --method-options '{"hiconcept": {"steps": 19500}}'
cell EleutherAI/pythia-70m --datasets ag_news --max-length 64 --tune-options '{"held_out": 0.01}' \
    --components --component-latents 128
cell HuggingFaceTB/SmolLM2-135M-Instruct --datasets ag_news --max-length 28 --train-size 2500 --test-size 1000 \
    --method-options '{"conceptshap": {"threshold": 0.2}}' \
    --tuning prompt --tune-steps 400 --tune-options '{"learning_rate": 0.1, "held_out": 0.01,
    "template": "{text}\nTopic:", "label_tokens": [" World", " Sports", " Business", " Technology"]}'
python benchmarks/reproduction.py
