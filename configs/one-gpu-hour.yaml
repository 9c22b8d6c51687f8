# Four tokenizers, three small BERTs for each, and one Arabic task from each of seven groups.
#
#   flaxtok run one-gpu-hour
#
# Hardware: one H100, and about 20 GB of disk.
# Cost: 3.7e17 FLOPs of pretraining, or 20 minutes at 35% of the peak. With packing and
#   fine-tuning, about an hour. These are estimates: it has never run on a GPU.

corpus: {files: [wikipedia-ar], held_out: 0.002}

tokenizer: {vocab_size: 32000}
tokenizers:
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
  prefix-free: {algorithm: wordpiece, prefix: false}
  control: {algorithm: wordpiece, pretrain: {steps: 0, seeds: [0]}}

model: {size: small, max_length: 128}
pretrain: {steps: 10_000, batch_size: 256, learning_rate: 5e-4, dropout: 0, seeds: [0, 1, 2]}
finetune: {epochs: 5, learning_rate: 1e-4}

tasks:
  - ans-stance
  - arsarcasm-v2:sarcasm
  - astd
  - antcorpus
  - asnd
  - arcd
  - anercorp
