n_references: [1, 2, 3, 5, 7, 10, 15, 20]
