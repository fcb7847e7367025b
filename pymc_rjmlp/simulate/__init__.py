"""Data with a known truth."""

from pymc_rjmlp.simulate.genome import DESIGNS, Genome, simulate_genome
from pymc_rjmlp.simulate.simulation import Simulation
from pymc_rjmlp.simulate.study import simulate_study
from pymc_rjmlp.simulate.timecourse import VARIANTS, simulate_curves
from pymc_rjmlp.simulate.traits import Trait, simulate_interaction, simulate_trait

__all__ = [
    "DESIGNS",
    "VARIANTS",
    "Genome",
    "Simulation",
    "Trait",
    "simulate_curves",
    "simulate_genome",
    "simulate_interaction",
    "simulate_study",
    "simulate_trait",
]
