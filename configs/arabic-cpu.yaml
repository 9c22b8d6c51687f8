# Four tokenizers, a tiny BERT for each, and three Arabic tasks, on a laptop.
#
#   flaxtok run arabic-cpu
#
# Hardware: 2 CPU cores and 2 GB of memory.
# Cost: 28 minutes and 1.3 GB on an AMD EPYC (Zen 3), with 40 million characters under $FLAXTOK_DATA.

corpus: {files: [wikipedia-ar], max_characters: 50_000_000}
tokenizer: {vocab_size: 8192}
tokenizers:
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
  prefix-free: {algorithm: wordpiece, prefix: false}
model: {size: tiny, max_length: 128, init: neighbour}
pretrain: {steps: 4000, batch_size: 16, learning_rate: 2e-3, dropout: 0, seeds: [0]}
finetune: {epochs: 3, learning_rate: 1e-3, seeds: [0]}
tasks:
  - ans-stance
  - {name: anercorp, finetune: {epochs: 6, learning_rate: 2e-3}}
  - arcd
