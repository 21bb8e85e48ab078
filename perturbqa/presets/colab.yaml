# RoBERTa from the pretrained encoder, sized for one sitting on a free T4. There is no search: the lambdas are ours.
models: [FacebookAI/roberta-base]
seeds: [0]
train_size: 24000
eval_size: 2000
ood_size: 500
adversarial_size: 500
epochs: 1
