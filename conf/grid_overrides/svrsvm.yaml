gamma: ${oc.select:dataset.gamma,[scale/8,scale/2,scale*2]}
C: [0.3, 3, 30]
