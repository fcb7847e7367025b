import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# A shell starts its background jobs with interrupts ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which are not ours to distribute."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RJMLP_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set RJMLP_DATA to their folder")
    return folder
