# Is multilingual BERT better on Arabic with an Arabic vocabulary? Three arms pretrain it further
# on the same number of tokens, and the untouched model is their reference.
#
#   flaxtok run adapt-arabic
#
# Hardware: one GPU with 40 GB.
# Cost: nine pretrainings of 65 million tokens. It has never run, and its rates are not tuned.

corpus: {files: [wikipedia-ar], held_out: 0.002}

tokenizers:
  mbert: {model: google-bert/bert-base-multilingual-cased}
  # Without it, more pretraining on Arabic would be credited to the vocabulary.
  continued: {from: google-bert/bert-base-multilingual-cased}
  replaced:
    from: google-bert/bert-base-multilingual-cased
    algorithm: wordpiece
    vocab_size: 16000
  extended:
    from: google-bert/bert-base-multilingual-cased
    extend: google-bert/bert-base-multilingual-cased
    vocab_size: 32000
    new_entries: 10000

model: {max_length: 128}
pretrain:
  steps: 4000
  batch_size: 128
  learning_rate: 1e-4
  new_rows: similar
  word_table_first: 0.2
  seeds: [0, 1, 2]
finetune: {epochs: 3, learning_rate: [2e-5, 5e-5]}

tasks: ["arsarcasm-v2:sarcasm", astd, asnd, arcd, anercorp, aqmar]
