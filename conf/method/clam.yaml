# CLAM (Lu et al. 2021), with one branch. A list is searched; one value is fixed.
name: clam
_about_: {label: CLAM, order: 354, cite: [lu2021]}
_target_: mil.NeuralMIL
module: clam
module_options: {} # such as +method.module_options.width=256
# One value, and no grid: each fit selects among these rates on its validation set. The first is its authors'.
learning_rate: [[0.0001, 0.0003, 0.001]]
optimizer: adam
weight_decay: 0.00001
max_instances: null # each step samples this many instances of a larger bag
class_weight: null # or balanced
device: cpu
