# A first real finding in minutes: five tokenizers, ranked by linear models on three Arabic tasks.
#
#   flaxtok screen arabic-screen
#   flaxtok run arabic-screen    # then pretrains them, for an estimated hour or two
#
# Hardware: 2 CPU cores. It downloads 5 million characters of Wikipedia and the three datasets.

extends: fast-cpu

corpus: {files: [wikipedia-ar], max_characters: 5_000_000}
tokenizer: {vocab_size: 8192}
tokenizers:
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
  morphemes: {algorithm: unigram, segmenter: arabic}
  word: {algorithm: word}

tasks: [astd, asnd, aqmar]
