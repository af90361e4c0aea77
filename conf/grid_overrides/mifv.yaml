n_components: [1, 4, 16]
mixing: true
C: [0.1, 1, 10, 100]
