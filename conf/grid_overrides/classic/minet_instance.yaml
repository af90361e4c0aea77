defaults: [minet]
