# RoBERTa from the pretrained encoder, with three seeds, sized for one sitting on a free T4.
models: [FacebookAI/roberta-base]
revisions:
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
seeds: [0, 1, 2]
lambdas: 0.1  # what the search of `minilm` chose for each perturbation; none was run for this model
entropy_share: 0.25
train_size: 24000
eval_size: 2000
ood_size: 500
adversarial_size: 500
epochs: 1
parameters:
  spacing_data: []
  keep_weights: false  # they would fill a free Drive
