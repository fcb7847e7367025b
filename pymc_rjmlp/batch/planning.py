"""How a job is cut into chunks and spread over cores, within the memory that there is."""

import math
import multiprocessing
from collections.abc import Sequence

import numpy as np

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.memory import available_memory, require_memory
from pymc_rjmlp.inference.fitting import Settings
from pymc_rjmlp.kernels.design import CACHE_PER_TRAIT, cache_size

_MAX_TRAITS = 40
_CHUNK_BYTES = 500e6
_PROCESS_BYTES = 150e6
# In patterns times traits. Below these, starting processes costs about as much as it saves.
_WORTH_CHUNKS, _WORTH_CHAINS = 20_000, 200_000
_FIXED_WORK = 2_000
_TYPICAL_ACTIVE, _TYPICAL_SLOTS = 12, 24


class Plan:
    """`n_workers` is that of a cluster, whose memory is not ours to judge; None if local.

    n_processes: local processes that run chunks. chain_cores: those for the chains of a lone chunk.
    """

    def __init__(
        self,
        catalog: Catalog,
        settings: Settings,
        cores: int | None,
        chunk_size: int | None,
        n_workers: int | None,
    ) -> None:
        for name, value in (("cores", cores), ("chunk_size", chunk_size)):
            if value is not None and not (isinstance(value, int | np.integer) and value > 0):
                raise ValueError(f"{name} is {value!r}, but must be a whole number, 1 or more.")
        study = catalog.study
        if not study.traits:
            raise ValueError("There are no traits. Give their table (phenotypes=, --phenotypes).")
        observed = np.packbits(study.phenotypes.notna().to_numpy().T, axis=1)
        self._cohort = dict(zip(study.traits, map(bytes, observed), strict=True))
        self._is_whole = settings.pooled or study.is_timecourse
        self._chunk_size = chunk_size

        n_traits, n, layout = len(study.traits), len(study.individuals), catalog.layout
        n_columns, n_draws = len(layout.sources.factors), settings.chains * settings.draws
        design = 8 * n_columns * (study.covariates.shape[1] + 5) + 12 * cache_size(n_columns)
        slot = 4 + 8 * layout.width
        self._per_cohort = design + study.has_kinship * 8 * n * (n_columns + 2 * n)
        self._per_trait = study.has_kinship * design + 200 * len(catalog) + 12 * CACHE_PER_TRAIT
        self._per_trait += 3 * n_draws * _TYPICAL_SLOTS * (slot + 12)
        # The chunks' draws and their combination exist side by side for a moment.
        result = 2 * n_traits * n_draws * (100 + _TYPICAL_ACTIVE * slot)

        if self._is_whole:
            chunk = len(set(self._cohort.values())) * self._per_cohort + n_traits * self._per_trait
        else:
            chunk = self._per_cohort + self._per_trait
        remedies = ["fewer traits at a time (trait=, --trait)"] * (n_traits > 1)
        remedies += ["no pooling"] * settings.pooled + ["fewer draws (draws=, --draws)"]
        remedies += ["fewer SNPs (region=, --region)"]
        remedies += ["no kinship (kinship='none', --kinship none)"] * study.has_kinship
        require_memory(
            result + chunk * (n_workers is None),
            f"Fitting {n_traits:,} traits to {len(catalog):,} patterns with {n_draws:,} draws",
            f"Use {', or '.join(remedies)}.",
        )

        room = max(available_memory() - result, 0)
        work = math.inf if cores else n_traits * (len(catalog) + _FIXED_WORK)
        is_alone = work < _WORTH_CHUNKS or multiprocessing.current_process().daemon
        most = 1 if is_alone else cores or _count_cores()
        self.n_processes = max(min(most, int(room / (chunk + _PROCESS_BYTES))), 1)
        self.chain_cores = min(self.n_processes, settings.chains) if work >= _WORTH_CHAINS else 1
        self._n_workers = max(n_workers or self.n_processes, 1)
        # Traits that share a cohort share its cost, so a large one may take a few along.
        self._budget = max(_CHUNK_BYTES, 1.5 * self._per_cohort)
        if n_workers is None:
            self._budget = min(self._budget, room / self.n_processes - _PROCESS_BYTES)

    def chunks(self, traits: Sequence[str]) -> list[list[str]]:
        """Traits that were observed in the same individuals stay together, and share their work."""
        if self._is_whole or not traits:
            return [list(traits)] if traits else []
        n_turns = math.ceil(len(traits) / (_MAX_TRAITS * self._n_workers))
        size = self._chunk_size or math.ceil(len(traits) / (n_turns * self._n_workers))
        chunks: list[list[str]] = []
        used = 0.0
        for trait in sorted(traits, key=self._cohort.__getitem__):
            is_shared = bool(chunks) and self._cohort[chunks[-1][-1]] == self._cohort[trait]
            used += self._per_trait + self._per_cohort * (not is_shared)
            if not chunks or len(chunks[-1]) == size or used > self._budget:
                chunks.append([])
                used = self._per_trait + self._per_cohort
            chunks[-1].append(trait)
        return chunks


def _count_cores() -> int:
    """Within the limits of a container or a cluster job. Small fits skip Dask's slow import."""
    from dask.system import cpu_count

    return cpu_count()
