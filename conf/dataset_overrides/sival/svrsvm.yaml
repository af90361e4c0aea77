# @package method
# Sixteen training images are too few to choose among thirty points: these are the class's defaults.
gamma: scale
C: 10
