# Three algorithms at four vocabulary sizes, with three pretraining seeds each.
#
#   flaxtok run vocabulary-sweep
#
# Hardware: one GPU or TPU host, and about 60 GB of disk.
# Cost: --dry-run estimates 3.6e18 FLOPs, or 3 hours at 35% of an H100's peak, before
#   fine-tuning. It has never run at this size.
#
# A larger vocabulary costs more for each token and needs fewer of them, so the arms get equal
# work. For equal text, add --set pretrain.epochs=2.

extends: one-gpu-hour

tokenizers:
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
grid:
  vocab_size: [8000, 16000, 32000, 64000]

pretrain: {flops: 1e17}
