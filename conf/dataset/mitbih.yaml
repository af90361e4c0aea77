name: mitbih
beat: ventricular # the witnesses; or supraventricular, or all
scaling: standard
