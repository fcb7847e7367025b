"""`fit`: the default model for any number of traits."""

import secrets
from typing import Any

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.inference.fitting import Settings, fit_traits


def fit(
    catalog: Catalog,
    *,
    random_seed: int | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    **options: Any,
) -> Any:
    """Build the default model, sample it with `pm.sample`, and annotate the result."""
    seed = secrets.randbits(31) if random_seed is None else random_seed
    return fit_traits(catalog, Settings(seed, **options), cores=cores, progressbar=progressbar)
