"""A model as one SELECT over the tables that it was fitted on."""
