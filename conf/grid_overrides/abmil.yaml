# About the size of the other two networks, and in batches like them.
module_options: {width: 128, attention_width: 64}
batch_size: 16
learning_rate: [[0.001, 0.003]]
patience: 10
