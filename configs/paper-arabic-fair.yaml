# The question of Qarah and Alsanoosy (2024), asked so that the answer can be trusted. The arms
# share a normalizer and word boundaries, each is pretrained three times on the same amount of
# text, epochs are chosen on dev, and a model without pretraining sets the floor.
#
#   flaxtok run paper-arabic-fair
#
# Hardware: one H100 or a TPU host, and about 100 GB of disk. With --only, a machine for each arm.
# Cost: --dry-run estimates 6.1e19 FLOPs, or 49 hours at 35% of an H100's peak, before
#   fine-tuning. It has never run at this size.

extends: paper-arabic

tokenizers:
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
  control: {algorithm: wordpiece, pretrain: {steps: 0, seeds: [0]}}

packing: true
pretrain:
  epochs: 2
  batch_size: 256
  learning_rate: 1e-4
  warmup: 0.01
  weight_decay: 0.01
  seeds: [0, 1, 2]

task: {protocol: standard, max_train: 100_000}
finetune: {epochs: 10, patience: 3, learning_rate: 3e-5}
