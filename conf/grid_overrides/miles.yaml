gamma: ${oc.select:dataset.gamma,[median/4,median,median*4,median*16]}
C: [1, 5, 25]
