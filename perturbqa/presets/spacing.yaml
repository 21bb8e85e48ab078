# Does a space around every mark explain RoBERTa's fall on Natural Questions? A small QA checkpoint is trained on.
models: [deepset/tinyroberta-squad2]
revisions:
  deepset/tinyroberta-squad2: 12b287c9df677e28b07f0a023850dba68c997dbf
seeds: [0, 1, 2]
conditions: [shuf_sent]
lambdas: 1
train_size: 3600
epochs: 1
batch_size: 6
eval_size: 500
ood_size: 300
precision: fp32  # near the ceiling, logits differ by less than bf16 can tell
parameters:
  spacing_sizes: [600, 3600]
