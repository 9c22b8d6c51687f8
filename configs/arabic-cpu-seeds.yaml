# arabic-cpu with three pretraining seeds, a control, and one task from each of seven groups.
#
#   flaxtok run arabic-cpu-seeds
#
# Hardware: 2 CPU cores and 4 GB of memory.
# Cost: about an hour and a half on an AMD EPYC (Zen 3), from the times of its stages.

extends: arabic-cpu

tokenizers:
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
  prefix-free: {algorithm: wordpiece, prefix: false}
  control: {algorithm: wordpiece, pretrain: {steps: 0, seeds: [0]}}

pretrain: {seeds: [0, 1, 2]}

tasks:
  - ans-stance
  - {name: "arsarcasm-v2:sarcasm", max_train: 4000}
  - {name: astd, max_train: 4000}
  - {name: antcorpus, max_train: 2000}
  - {name: asnd, max_train: 4000}
  - arcd
  - {name: anercorp, finetune: {epochs: 6, learning_rate: 2e-3}}
