# mine/method/top_k.yaml
_target_: mil.NeuralMIL
module: top_k.TopK # or, to search its arguments, {_target_: top_k.TopK, k: [1, 3]}
learning_rate: [[0.003, 0.03]] # one value: each fit chooses between the two
batch_size: 8
