gamma: [scale/8, scale/2, scale*2, scale*8]
C: [1, 10, 100]
