"""`report.html`: one page that needs no other file and no network."""

from typing import Any

import pandas as pd

from pymc_rjmlp.io.output import whole_file
from pymc_rjmlp.report.results import result_tables


def write_page(idata: Any, path: Any) -> None:
    """Write the page of a fit to `path`, replacing any file there."""
    page = render_page(idata, result_tables(idata))
    with whole_file(path, overwrite=True) as draft:
        draft.write_text(page, "utf-8")


def render_page(idata: Any, tables: dict[str, pd.DataFrame]) -> str:
    return "".join(table.head(100).to_html(index=False) for table in tables.values())
