# The paper's two models on all of SQuAD, with its recipe and one seed. These are the book's runs. It needs a GPU.
models: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
revisions:
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  google-bert/bert-base-uncased: 86b5e0934494bd15c9632b12f734a8a67f723594
seeds: [0]
lambdas: 0.1  # not searched for
entropy_share: 0.25
precision: fp16
eval_size: 2500
ood_size: 5000
adversarial_size: 1000
parameters:
  whole_dev: true
  beside: [published/minilm]
  test_trained: true
  reference_beside: [published/reference_models]
  cued: {shuf_sent: 0.1, all: 1}
  spacing_beside: [published/spacing_base, published/spacing]
  tokenizers: []  # the second study beside has that measurement
