"""The parts of the table. Each is a function of the run that yields rows as they are measured."""
