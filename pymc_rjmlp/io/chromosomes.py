"""Chromosome names, and regions of the genome."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_rjmlp.io.files import InputError
from pymc_rjmlp.io.tables import cell_text

_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
ROMAN = {"X" * (n // 10) + _UNITS[n % 10]: str(n) for n in range(1, 40)}
HUMAN = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
END = 2**62


def normalise_chrom(name: Any) -> str:
    """'chr01' is '1' and 'chrx' is 'X'; a contig's name is kept; unknown is ''."""
    text = cell_text(name)
    text = re.sub(r"^(chromosome|chrom|chr)[_ ]?(?=.)", "", text, flags=re.IGNORECASE)
    if text.isascii() and text.isdigit():
        return text.lstrip("0")
    if text.upper() in ("M", "MT", "MITO"):
        return "MT"
    if text.upper() in ("X", "Y", "XY", *ROMAN):
        return text.upper()
    return "" if text in (".", "NA") else text


def normalise_chroms(names: Any) -> np.ndarray:
    codes, unique = pd.factorize(np.asarray(names, dtype=object), use_na_sentinel=False)
    return np.array([normalise_chrom(name) for name in unique], dtype=object)[codes]


def _is_roman(names: set[str]) -> bool:
    return any(name in ROMAN and name != "X" for name in names)


def _numbers(names: set[str]) -> set[int]:
    return {int(name) for name in names if name.isascii() and name.isdigit()}


def _has_autosome_23(names: set[str]) -> bool:
    return {"23", "X"} <= names or max(_numbers(names), default=0) > 26


def _is_human(ours: set[str], theirs: set[str]) -> bool:
    """Whether the last autosome is 22 and nothing shows 23 to be an autosome too."""
    if _has_autosome_23(ours) or _has_autosome_23(theirs):
        return False
    numbers = _numbers(ours | theirs)
    return 22 in numbers or numbers <= {23, 24, 25, 26}


def sex_chromosomes(chroms: Any) -> set[str]:
    """Those among normalised names whose genotypes may depend on sex.

    PLINK writes the human X and Y as 23 and 24. Those count unless the other names rule it out,
    since adjusting an autosome for sex does no harm.
    """
    names = set(pd.unique(np.asarray(chroms, dtype=object)))
    if _is_roman(names):
        return set()
    return names & {"X", "Y", "Z", "W", *(() if _has_autosome_23(names) else ("23", "24"))}


def match_chromosomes(names: Any, reference: Any) -> np.ndarray:
    """Respell chromosome names as `reference` (the genotypes' chrom column) spells them.

    Roman numerals match numbers, and 23 matches X where the karyotype is human. A name with no
    counterpart is only normalised.
    """
    given = normalise_chroms(names)
    ours, theirs = set(normalise_chroms(pd.unique(np.asarray(reference, dtype=object)))), set(given)
    aliases: dict[str, str] = {}
    if _is_roman(ours) != _is_roman(theirs):
        aliases = ROMAN if _is_roman(theirs) else {n: numeral for numeral, n in ROMAN.items()}
    elif "X" in ours | theirs and _is_human(ours, theirs):
        aliases = HUMAN | {letter: n for n, letter in HUMAN.items()}
    folded = {name.lower(): name for name in ours}
    spelled = {
        name: name if name in ours else folded.get(aliases.get(name, name).lower(), name)
        for name in theirs
    }
    return np.array([spelled[name] for name in given], dtype=object)


class Region(NamedTuple):
    """A stretch of one chromosome; both ends count from 1 and are included."""

    chrom: str
    start: int = 0
    end: int = END

    @classmethod
    def parse(cls, region: Any) -> "Region":
        """From 'CHR', 'CHR:FROM-TO' or a tuple of the three."""
        if isinstance(region, Region):
            return region
        if isinstance(region, tuple | list) and len(region) == 3:
            region = "{}:{}-{}".format(*map(cell_text, region))
        position = r"(\d[\d_]*\.?\d*(?:e\d)?)(mb|kb|m|k|bp)?"
        found = re.fullmatch(
            rf"([^:]+)(?::{position}(?:-|–|\.\.){position})?",
            re.sub(r"[\s,]", "", str(region)),
            flags=re.IGNORECASE | re.ASCII,
        )
        if found and found[2] is None:
            return cls(normalise_chrom(found[1]))
        if found:
            # '24.2-24.3Mb' names its unit once.
            units = (found[3] or found[5] or "b", found[5] or "b")
            start, end = (
                round(float(number.replace("_", "")) * {"m": 1e6, "k": 1e3}.get(u[0].lower(), 1))
                for number, u in zip((found[2], found[4]), units, strict=True)
            )
            if start <= end < END:
                return cls(normalise_chrom(found[1]), start, end)
        raise InputError(
            f"The region {region!r} is not understood. Write CHR or CHR:FROM-TO in base pairs, "
            "with FROM before TO, such as 22:24200000-24300000."
        )

    def spelled_as(self, chroms: Any) -> str:
        """This region's chromosome, as a file with these chromosomes names it once normalised."""
        return str(match_chromosomes([self.chrom], chroms)[0])

    def chrom_filter(self) -> Callable[[str], bool]:
        """Whether a name in a file is this chromosome, for readers that meet one at a time."""
        return cache(lambda name: normalise_chrom(name) == self.spelled_as([name]))

    def holds(self, snps: pd.DataFrame) -> np.ndarray:
        on_chrom = snps["chrom"] == self.spelled_as(snps["chrom"])
        return (on_chrom & snps["pos"].between(self.start, self.end)).to_numpy()

    def __str__(self) -> str:
        return self.chrom if self.end == END else f"{self.chrom}:{self.start}-{self.end}"
