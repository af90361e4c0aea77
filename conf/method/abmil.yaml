# Attention MIL (Ilse, Tomczak & Welling 2018), in its standard form for embeddings. A list is searched; one value is fixed.
name: abmil
_about_: {label: ABMIL, order: 352, cite: [ilse2018]}
_target_: mil.NeuralMIL
module: abmil
module_options: {} # such as +method.module_options.width=256
# One value, and no grid: each fit selects among these rates on its validation set. The first is CLAM's.
learning_rate: [[0.0001, 0.0003, 0.001]]
optimizer: adam
weight_decay: 0.00001
max_instances: null # each step samples this many instances of a larger bag
class_weight: null # or balanced
device: cpu
