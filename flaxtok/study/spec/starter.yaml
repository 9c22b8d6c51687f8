# A flaxtok study. Paths start from this file's folder.
#   flaxtok run study.yaml --dry-run    shows the stages and their cost
#   flaxtok run study.yaml              runs them; the same command resumes

# The model and its training: a tiny ModernBERT, some minutes of a CPU for each arm and seed.
# On a GPU, try fast-gpu, a larger model whose settings have never been run on one.
extends: fast-cpu

corpus:
  files: [texts/*.txt]    # text or JSON Lines, plain or compressed; or a name from `flaxtok data list`
  document: line          # what is held out whole: a line, or a block that an empty line ends

# Also: alef, hamza, persian, digits, lowercase. Every arm gets the same steps.
normalize: [nfkc, invisible, diacritics, tatweel]

tokenizer: {vocab_size: 8192}    # shared by the arms below

tokenizers:                      # one arm each
  wordpiece: {algorithm: wordpiece}
  sentencepiece: {algorithm: unigram}
  # bbpe: {algorithm: byte-bpe}
  # prefix-free: {algorithm: wordpiece, prefix: false}
  # control: {algorithm: wordpiece, pretrain: {steps: 0}, model: {word_vectors: random}}   # a floor
  # mbert: {model: google-bert/bert-base-multilingual-cased}   # a baseline, fine-tuned as it is

# Any key here replaces the base's. The run's own study.yaml lists them all.
pretrain:
  seeds: [0, 1, 2]        # with one seed, you compare checkpoints and not tokenizers
  # steps: 4000           # equal tokens; or `epochs` for equal text, or `flops` for equal work

tasks:
  # CSV, TSV, xlsx, JSON Lines or Parquet. Without `dev` and `test` files, they are cut from train.
  - {name: reviews, kind: classify, train: reviews.xlsx, text: review, label: stars}
  # - {name: entities, kind: tag, train: entities.conll}
  # - {name: questions, kind: span, train: questions.json}
  # - anercorp            # from the catalog
