# Eight varied tokenizers, to measure how well the screen agrees with a run. With one --out, the
# first four share their models with arabic-fast-seeds.
#
#   flaxtok run benchmarks/agreement.yaml --out RUN --until finetune
#   flaxtok screen benchmarks/agreement.yaml --out RUN --json > screen.json
#   python benchmarks/screen_agreement.py screen.json RUN

extends: arabic-fast-seeds

tokenizers:
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
  prefix-free: {algorithm: wordpiece, prefix: false}
  word-2000: {algorithm: word, vocab_size: 2000, pretrain: {seeds: [0]}}
  wordpiece-1000: {algorithm: wordpiece, vocab_size: 1000, pretrain: {seeds: [0]}}
  bpe-3000: {algorithm: bpe, vocab_size: 3000, pretrain: {seeds: [0]}}
  bbpe-2000: {algorithm: byte-bpe, vocab_size: 2000, pretrain: {seeds: [0]}}

tasks: [astd, asnd, {name: aqmar, finetune: {learning_rate: 2e-3}}]
