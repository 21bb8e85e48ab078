# The paper's whole grid. Every other setting defaults to the paper's recipe.
models: [google-bert/bert-base-uncased, FacebookAI/roberta-base]
revisions:
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  google-bert/bert-base-uncased: 86b5e0934494bd15c9632b12f734a8a67f723594
seeds: [0, 1, 2]
search: [del_func, del_que, shuf_word, shuf_sent]
search_rule: f1
checkpoint_minutes: 10
