# What each part of fast-cpu's fine-tuning is worth: every arm leaves one out. Read the dev rows of
# results.csv. Each task has one learning rate, which halves the cost.
#
#   flaxtok run benchmarks/recipe.yaml

extends: fast-cpu

corpus: {files: [wikipedia-ar], max_characters: 50_000_000}
tokenizer: {algorithm: wordpiece, vocab_size: 8192}
tokenizers:
  whole: {}
  no-hinge: {finetune: {loss: cross_entropy}}
  no-balance: {finetune: {balance: false}}
  no-mean: {finetune: {pooling: cls}}
  no-masking: {finetune: {mask_rate: 0}}
  no-table-rate: {finetune: {word_table_rate: null}}
  no-epsilon: {finetune: {adam_epsilon: 1e-8}}
  no-topics: {pretrain: {topic_weight: 0}}

tasks:
  - {name: astd, max_train: 4000, finetune: {learning_rate: 5e-4}}
  - {name: asnd, max_train: 4000, finetune: {learning_rate: 5e-4}}
  - {name: anercorp, finetune: {learning_rate: 2e-3}}
