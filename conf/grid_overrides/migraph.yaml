threshold: [null, median/8]
gamma: ${oc.select:dataset.gamma,[median/2,median*2,median*8,median*32]}
C: [1, 100, 10000]
