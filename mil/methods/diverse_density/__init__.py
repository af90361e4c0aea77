"""Methods that search for points close to every positive bag and far from all negative instances."""
