# @package method
C: [0.5, 5, 50] # half of mi-SVM's
