# What each part of fast-cpu's fine-tuning is worth: every arm leaves one out. Read the dev rows of
# results.csv.
#
#   flaxtok run benchmarks/recipe.yaml

extends: arabic-fast-seeds

tokenizer: {algorithm: wordpiece}
pretrain: {seeds: [0]}
tokenizers:
  whole: {}
  no-hinge: {finetune: {loss: cross_entropy}}
  no-balance: {finetune: {balance: false}}
  no-mean: {finetune: {pooling: cls}}
  no-masking: {finetune: {mask_rate: 0}}
  no-table-rate: {finetune: {word_table_rate: null}}
  no-epsilon: {finetune: {adam_epsilon: 1e-8}}
  no-topics: {pretrain: {topic_weight: 0}}

tasks: [asnd, {name: anercorp, finetune: {learning_rate: 2e-3}}]
