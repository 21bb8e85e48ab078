# The paper's two models, from their pretrained encoders, at a size for two cores. The test questions are `minilm`'s.
models: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
revisions:
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  google-bert/bert-base-uncased: 86b5e0934494bd15c9632b12f734a8a67f723594
seeds: [0, 1, 2]
lambdas: 0.1
entropy_share: 0.25
train_size: 4000
epochs: 1
batch_size: 8  # a quarter of the paper's, so that one short epoch has 500 steps
eval_size: 500
ood_size: 300
adversarial_size: 500
search_size: 200
parameters:
  beside: [published/minilm]
  check_recipe: true
  spacing_data: []
