# The paper's whole grid. Every other setting defaults to the paper's recipe.
models: [google-bert/bert-base-uncased, FacebookAI/roberta-base]
seeds: [0, 1, 2]
search: [del_func, del_que, shuf_word, shuf_sent]
search_rule: f1
checkpoint_minutes: 10
