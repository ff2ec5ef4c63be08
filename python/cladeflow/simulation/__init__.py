"""Trees that grow under a process, and traits that evolve on a given tree."""

from .result import Simulation
from .simulator import Simulator, simulate, simulate_many

__all__ = ["Simulation", "Simulator", "simulate", "simulate_many"]
