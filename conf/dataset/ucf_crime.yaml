name: ucf_crime
scaling: standard
