"""Variant ids that spell out a position, such as chr19_226776_C_T_b38 and 19:226776:C:T."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pymc_rjmlp.io.source import snp_table

_ID = (
    r"(?i)^(?P<chrom>(?:chr)?(?:\d{1,2}|[XYM]|MT|[IVX]+)|[A-Z]{2}_\d+\.\d+)[:_-](?P<pos>\d{1,12})"
    r"(?:[:_-](?P<ref>[A-Z*]+)[:_/>-](?P<alt>[A-Z*]+))?(?:[:_]b3\d)?$"
)


def parse_variant_ids(ids: Any) -> pd.DataFrame:
    """A SNP table with what the ids tell; the second allele (ALT) is the effect allele."""
    ids = np.asarray(ids, dtype=object)
    parts = pc.extract_regex(pa.array(ids, type=pa.large_string()), _ID).flatten()
    chrom, ref, alt = (parts[k].fill_null("").to_numpy(zero_copy_only=False) for k in (0, 2, 3))
    pos = pc.cast(parts[1].fill_null("0"), pa.int64()).to_numpy()
    return snp_table(ids, chrom, pos, alt, ref)
