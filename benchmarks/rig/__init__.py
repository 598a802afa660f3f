"""Real servers on loopback, for the tests and the trials: a Ray cluster of several nodes, and an object store."""
