# The paper's two models on all of SQuAD's training set, with three seeds. It needs a GPU; we have not run it.
models: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
revisions:
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  google-bert/bert-base-uncased: 86b5e0934494bd15c9632b12f734a8a67f723594
seeds: [0, 1, 2]
conditions: [none, all]
lambdas: 0.1
entropy_share: 0.25
epochs: 1  # the paper has two
eval_size: 1000
ood_size: 1000
adversarial_size: 1000
parameters:
  spacing_data: []
