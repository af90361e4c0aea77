defaults: [attention]
