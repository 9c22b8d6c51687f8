# A base for `extends`: fast-cpu's recipe with a small ModernBERT, for one GPU.
#
#   extends: fast-gpu
#
# It has never run on a GPU. The rates are fast-cpu's, lowered for a wider model, and are not tuned.
# Hardware: one GPU. An arm reads 330 million tokens, so give it a corpus of about that size.

extends: fast-cpu

model: {size: small}
pretrain: {steps: 10_000, batch_size: 256, learning_rate: 1.5e-3}
finetune: {learning_rate: [1e-4, 5e-4]}
