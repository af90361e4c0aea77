name: newsgroups
group: alt.atheism # or another of the 20, or all
scaling: none # a row's length carries signal
# Most rows are nearly 0 and a few are huge, so a width from their variance or a typical distance means little.
gamma: [0.25, 1, 4] # what every kernel method searches here
