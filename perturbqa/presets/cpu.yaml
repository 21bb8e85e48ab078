# Real data, subsampled, continuing from a small QA checkpoint.
models: [deepset/tinyroberta-squad2]
seeds: [0, 1, 2]
search: [del_func, del_que, shuf_word, shuf_sent]
train_size: 800
eval_size: 500
ood_size: 100
adversarial_size: 100
epochs: 1
batch_size: 8
precision: fp32  # not `auto`: a study that moves between machines must stay in one precision
parameters:
  headline: [none, all]
  reference_models:
    - deepset/roberta-base-squad2
    - distilbert/distilbert-base-cased-distilled-squad
    - deepset/tinyroberta-squad2
revisions:
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  deepset/roberta-base-squad2: adc3b06f79f797d1c575d5479d6f5efe54a9e3b4
  deepset/tinyroberta-squad2: 12b287c9df677e28b07f0a023850dba68c997dbf
  distilbert/distilbert-base-cased-distilled-squad: 564e9b582944a57a3e586bbb98fd6f0a4118db7f
  google-bert/bert-base-uncased: 86b5e0934494bd15c9632b12f734a8a67f723594
