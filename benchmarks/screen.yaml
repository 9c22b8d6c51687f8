# Twelve tokenizers on four whole tasks, to time the screen. The first command trains the tokenizers.
#
#   flaxtok run benchmarks/screen.yaml --until tokenizer
#   time flaxtok screen benchmarks/screen.yaml

extends: fast-cpu

corpus: {files: [wikipedia-ar], max_characters: 5_000_000}
tokenizers:
  wordpiece: {algorithm: wordpiece}
  unigram: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
  word: {algorithm: word}
grid:
  vocab_size: [2000, 8192, 16000]

tasks: ["arsarcasm-v2:sarcasm", astd, antcorpus, anercorp]
