# What each part of fast-cpu's pretraining is worth in a short run: every arm leaves one out.
#
#   flaxtok run benchmarks/recipe-pretraining.yaml --until pretrain

extends: fast-cpu

corpus: {files: [wikipedia-ar], max_characters: 50_000_000}
tokenizer: {algorithm: wordpiece, vocab_size: 8192}
pretrain: {steps: 400}
tokenizers:
  whole: {}
  no-neighbours: {model: {init: bert}}
  no-word-vectors: {model: {word_vectors: random}}
  no-muon: {pretrain: {optimizer: adamw}}
  no-wsd: {pretrain: {decay: linear}}
  less-masking: {pretrain: {masking: {rate: 0.15}}}
