# Do cuts at clitics help? Unigram with and without the built-in segmenter, on arabic-fast-seeds.
# docs/findings.md has its results.
#
#   flaxtok run morphemes
#
# Hardware: 2 CPU cores and 4 GB of memory.
# Cost: half of arabic-fast-seeds, whose `sentencepiece` arm it shares if both have one --out.

extends: arabic-fast-seeds

tokenizers:
  sentencepiece: {algorithm: unigram}
  morphemes: {algorithm: unigram, segmenter: arabic}
