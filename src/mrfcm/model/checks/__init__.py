"""What is checked of the inputs: leaks before a fit, and drift at prediction."""
