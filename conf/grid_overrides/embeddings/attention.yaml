# No grid and two rates, like the other networks.
weight_decay: 0.0001
learning_rate: [[0.0002, 0.0005]]
