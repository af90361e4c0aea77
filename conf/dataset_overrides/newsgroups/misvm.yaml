# @package method
C: [1, 10, 100] # the rows are short, so the margin needs a larger C than on standardised data
