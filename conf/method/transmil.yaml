# TransMIL (Shao et al. 2021). A list is searched; one value is fixed.
name: transmil
_about_: {label: TransMIL, order: 357, cite: [shao2021]}
_target_: mil.NeuralMIL
module: transmil
module_options: {} # such as +method.module_options.width=256
# One value, and no grid: each fit selects among these rates on its validation set. The first is its authors'.
learning_rate: [[0.0002, 0.001]]
optimizer: lookahead_radam
weight_decay: 0.00001
max_instances: null # each step samples this many instances of a larger bag
class_weight: null # or balanced
device: cpu
