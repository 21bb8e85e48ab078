# Does a space around every mark explain RoBERTa's fall on Natural Questions? A small QA checkpoint is trained on.
models: [deepset/tinyroberta-squad2]
revisions:
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  deepset/tinyroberta-squad2: 12b287c9df677e28b07f0a023850dba68c997dbf
  google-bert/bert-base-uncased: 86b5e0934494bd15c9632b12f734a8a67f723594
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
  spacing_beside: [published/spacing_base]
  spacing_sizes: [600, 3600]
