gamma: [median/2, median*2, median*8, median*32]
C: [1, 10, 100, 1000]
cache_size: 4000 # holds all distances, so that a further width costs little
