# The whole pipeline on the embedded, model-written sample. Its numbers are not evidence.
models: [distilbert/distilbert-base-cased-distilled-squad]
seeds: [0]
train_data: sample_train
dev_data: sample_dev
ood_data: [sample_ood, sample_tokenized]
adversarial_data: [sample_adversarial]
eval_size: 32
lambdas: {del_func: 5, del_que: 0.1, shuf_word: 5}  # far above the default, to show an effect in 32 steps
search: [shuf_sent]
lambda_grid: [0.1, 1]
search_size: 32
epochs: 1
batch_size: 4
learning_rate: 1.0e-4
trainable_layers: 3
entropy_over: context
pad_stand_ins: 1
parameters:
  reference_models: [distilbert/distilbert-base-cased-distilled-squad]
  reference_scale: 1
  spacing_data: [sample_tokenized]
