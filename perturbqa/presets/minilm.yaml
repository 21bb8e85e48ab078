# The paper's protocol at a size for two cores: an encoder that has never seen SQuAD gets a new QA head.
models: [cross-encoder/ms-marco-MiniLM-L6-v2]
revisions:
  cross-encoder/ms-marco-MiniLM-L6-v2: 233902d25c440f23af6f7d6e94d2946bac0bee0a
seeds: [0, 1, 2]
train_size: 8000
epochs: 1
batch_size: 16
learning_rate: 1.5e-4
entropy_share: 0.25
search: [del_func, del_que, shuf_word, shuf_sent]
search_rule: smallest
search_train_size: 1600
eval_size: 500
ood_size: 300
adversarial_size: 500
precision: fp32  # bf16 is twice as fast on a CPU that has it, but the runs are shared among machines that do not
parameters:
  more_seeds: [3, 4, 5, 6, 7, 8, 9, 10, 11]
  curve_sizes: [1600, 4000]
  check_share: true
  spacing_data: []
