name: reviews
target: negative # against positive reviews; or sentiment, with the neutral ones as a third class; or stars, as a number
scaling: standard
