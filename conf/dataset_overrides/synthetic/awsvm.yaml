# @package method
C: 50 # Gehler & Chapelle's 100: they penalise |w|^2, and we half of it
