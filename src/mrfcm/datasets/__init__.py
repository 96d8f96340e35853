"""Data to try the library on: real flights, the paper's molecules, and generated tables."""

from mrfcm.datasets.demo_data import flights, write_flights
from mrfcm.datasets.molecules import mutagenesis
from mrfcm.datasets.planted import Planted, make_planted

__all__ = ["Planted", "flights", "make_planted", "mutagenesis", "write_flights"]
