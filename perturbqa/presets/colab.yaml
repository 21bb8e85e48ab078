# RoBERTa from the pretrained encoder, sized for one sitting on a free T4. There is no search.
models: [FacebookAI/roberta-base]
revisions:
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
seeds: [0]
train_size: 24000
eval_size: 2000
ood_size: 500
adversarial_size: 500
epochs: 1
parameters:
  keep_weights: false  # they would fill a free Drive
