# arabic-fast with three pretraining seeds and eight tasks. To pay for them, it has 30% of the
# pretraining steps, smaller training sets and one learning rate for each kind of task.
# docs/findings.md has its results.
#
#   flaxtok run arabic-fast-seeds
#
# Hardware: 2 CPU cores and 4 GB of memory.
# Cost: 143 minutes of one 2.6 GHz core. On two, add --jobs 2.

extends: arabic-fast

# The first 360 steps are those of fast-cpu's 4,000.
pretrain: {steps: 1200, warmup: 0.1, seeds: [0, 1, 2]}
finetune: {learning_rate: 5e-4}
task: {max_train: 2000}
analysis: {likelihood_characters: 0}

tasks:
  - "arsarcasm-v2:sarcasm"
  - saudi-irony
  - astd
  - "mawqif:sentiment"
  - asnd
  - dangerous
  - {name: anercorp, finetune: {learning_rate: 2e-3}}
  - {name: aqmar, finetune: {learning_rate: 2e-3}}
