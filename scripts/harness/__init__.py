"""What the demo, the tests and the benchmark share: a client and a scripted model."""
