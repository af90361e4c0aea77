threshold: [null, 0.2]
gamma: [0.25, 1, 4, 16]
