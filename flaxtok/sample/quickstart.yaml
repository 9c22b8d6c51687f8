# The whole job on a small Arabic sample, offline, in under a minute on two CPU cores.
# The sample is model-written and model-labelled, and too small to rank tokenizers.

corpus: {files: [corpus.txt], held_out: 0.1}

tokenizer: {vocab_size: 600}
tokenizers:
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  bbpe: {algorithm: byte-bpe}
  prefix-free: {algorithm: wordpiece, prefix: false}

model: {layers: 1, width: 64, heads: 2, max_length: 64}
pretrain: {steps: 150, batch_size: 8, learning_rate: 3e-3, dropout: 0}
finetune: {epochs: 8, batch_size: 8, learning_rate: 3e-3, dropout: 0}

tasks:
  - {name: topics, kind: classify, train: topics.csv, text: text, label: label}
  - {name: entities, kind: tag, train: entities.conll}
