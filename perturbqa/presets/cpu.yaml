# The study that the book publishes: real data, subsampled, continuing from a small QA checkpoint.
models: [deepset/tinyroberta-squad2]
seeds: [0, 1, 2]
search: [del_func, del_que, shuf_word, shuf_sent]
search_size: 200
train_size: 800
eval_size: 400
ood_size: 100
adversarial_size: 100
epochs: 1
batch_size: 8
precision: fp32  # not `auto`: a study that moves between machines must stay in one precision
