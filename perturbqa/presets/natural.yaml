# Natural perturbations, with the model, recipe and test questions of `minilm`. Its runs of `none` are the same runs.
models: [cross-encoder/ms-marco-MiniLM-L6-v2]
revisions:
  cross-encoder/ms-marco-MiniLM-L6-v2: 233902d25c440f23af6f7d6e94d2946bac0bee0a
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
perturbations: [near_miss, near_miss_local, mlm_question, del_answer]
conditions: [none, near_miss_local, mlm_question, del_answer]
lambdas: 0.1  # the pilot chose it, and `near_miss_local` over `near_miss`
seeds: [0, 1, 2]
train_size: 8000
epochs: 1
batch_size: 16
learning_rate: 1.5e-4
entropy_share: 0.25
lambda_grid: [0.1, 0.3]
search_train_size: 4000
search_size: 1000
eval_size: 500
ood_size: 300
adversarial_size: 500
precision: fp32
parameters:
  more_seeds: [3, 4, 5, 6, 7, 8, 9, 10, 11]
  pilot: [near_miss, near_miss_local]
  spacing_data: []
