# Two controls for the verdict. `twin` is `wordpiece` with other seeds, and must not be called
# different from it. `word` loses most of the text to [UNK], and must be found worse.
#
#   flaxtok run benchmarks/controls.yaml

extends: fast-cpu

corpus: {files: [wikipedia-ar], max_characters: 50_000_000}
tokenizer: {vocab_size: 8192}
tokenizers:
  wordpiece: {algorithm: wordpiece}
  twin: {algorithm: wordpiece, pretrain: {seeds: [3, 4, 5]}}
  word: {algorithm: word, vocab_size: 2000}
pretrain: {steps: 800, seeds: [0, 1, 2]}
finetune: {learning_rate: 5e-4}
analysis: {likelihood_characters: 0}
verdict: {baseline: wordpiece}

tasks:
  - {name: dangerous, max_train: 2000}
  - {name: aqmar, finetune: {learning_rate: 2e-3}}
