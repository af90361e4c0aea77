# Limited by cost: a narrow network, in batches, with the two rates of the leaderboard.
module_options: {width: 64, attention_width: 32}
batch_size: 16
learning_rate: [[0.001, 0.003]]
max_epochs: 40
patience: 5
