# The study that the book publishes: real data, subsampled, continuing from a small QA checkpoint.
reference_models:
  - deepset/roberta-base-squad2
  - distilbert/distilbert-base-cased-distilled-squad
  - deepset/tinyroberta-squad2
models: [deepset/tinyroberta-squad2]
follow_up: [none, shuf_sent, all]  # for a second model, should you add one
seeds: [0, 1, 2]
search: [del_func, del_que, shuf_word, shuf_sent]
search_size: 200
train_size: 800
eval_size: 500
ood_size: 100
adversarial_size: 100
headline: [none, all]
epochs: 1
batch_size: 8
precision: fp32  # not `auto`: a study that moves between machines must stay in one precision
