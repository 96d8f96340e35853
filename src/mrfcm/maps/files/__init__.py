"""Maps in files: matrices, edge lists, Mental Modeler, GraphML, DOT and our own JSON."""
