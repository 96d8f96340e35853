"""Time everything that a user can call, beside the peers: `python -m benchmarks.speed`."""
