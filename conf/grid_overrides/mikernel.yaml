gamma: ${oc.select:dataset.gamma,[median/2,median*2,median*8,median*32]}
C: [1, 10, 100, 1000, 10000]
