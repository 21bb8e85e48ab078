# The second study that the book publishes: the paper's two encoders and recipe, on part of its training data.
models: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
follow_up: [none, shuf_sent, all]
seeds: [0, 1, 2]
search: [shuf_sent]  # the other lambdas are the winners of the `cpu` study's search
train_size: 24000
eval_size: 500
ood_size: 400
adversarial_size: 300
headline: [none, all]
epochs: 1
precision: bf16
