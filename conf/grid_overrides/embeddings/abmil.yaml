# Half its usual width, and two rates for three. A fit then costs about a third.
module_options: {width: 256, attention_width: 128}
learning_rate: [[0.0002, 0.0005]]
