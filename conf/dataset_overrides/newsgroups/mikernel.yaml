# @package method
C: [10, 100] # around 100, which did well in trials of miGraph on these sets
