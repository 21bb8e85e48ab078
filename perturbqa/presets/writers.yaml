# Models that write or choose their answer, for the notebooks written_answers and taught_writer.
models: [google/flan-t5-small]
revisions:
  google/flan-t5-small: 0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab
  google/flan-t5-base: 7bcac572ce56db69c1ea7c8af255c5d7c9672fc2
  HuggingFaceTB/SmolLM2-135M-Instruct: 12fd25f77366fa6b3b4b768ec3050bf629380bac
conditions: [untrained]
seeds: [0, 1, 2]
lambdas: 0.1
train_size: 800
epochs: 1
batch_size: 4
learning_rate: 1.0e-4
eval_size: 300
ood_size: 200
adversarial_size: 200
search_size: 100
precision: fp32
parameters:
  writers: [google/flan-t5-small, google/flan-t5-base, HuggingFaceTB/SmolLM2-135M-Instruct]
  choice_data: [cosmosqa]
