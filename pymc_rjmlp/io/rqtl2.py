"""R/qtl2: a YAML or JSON control file and its tables, loose or in a zip file."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from pymc_rjmlp.io.cross import KINDS, Cross, decode_calls, decode_direction, decode_sex
from pymc_rjmlp.io.files import InputError, examples, existing, note_dropped, reading
from pymc_rjmlp.io.individuals import check_unique_ids, id_index
from pymc_rjmlp.io.linkage import AA, AB, BB, UNKNOWN
from pymc_rjmlp.io.numbers import to_numbers
from pymc_rjmlp.io.source import snp_table
from pymc_rjmlp.io.tables import split_lines, tabulate

CONTROL = (".yaml", ".yml", ".json")
DEFAULT_CODES = dict(zip("AHBDC12345", "1234512345", strict=True))
MAX_STRAY_SHARE = 0.1  # more calls than this outside the codes mean that the codes are wrong
MAX_MBP = 1e5  # a physical map that reaches further is in base pairs


def read_rqtl2(source: Any) -> Cross:
    path = existing(source)
    with reading(path, "an R/qtl2 cross"):
        if path.suffix.lower() != ".zip":
            return _Control(path, str(path)).cross()
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if n.endswith(CONTROL) and "__MACOSX" not in n]
            names = [name for name in names if not name.endswith(".json")] or names
            if len(names) != 1:
                raise InputError(
                    f"{path}: it holds {len(names)} YAML or JSON files. Zip one control file "
                    "with its tables."
                )
            return _Control(zipfile.Path(archive, names[0]), str(path)).cross()


def _listed(value: Any) -> list[str]:
    return value if isinstance(value, list) else [value]


class _Control:
    def __init__(self, path: Path | zipfile.Path, name: str) -> None:
        self.folder: Any = path.parent
        self.name = name
        text = path.read_text(encoding="utf-8-sig")
        # Everything stays text: the genotype codes N and Y are not booleans.
        if path.name.lower().endswith(".json"):
            self.settings = json.loads(text, parse_int=str, parse_float=str)
        else:
            self.settings = yaml.load(text, Loader=yaml.BaseLoader)
        if not isinstance(self.settings, dict) or not {"crosstype", "geno"} <= set(self.settings):
            raise InputError(f"{name}: a control file must give crosstype and geno. Add them.")
        self.missing = ["", *_listed(self.settings.get("na.strings", ["-", "NA"]))]
        self.notes: list[str] = []

    def table(self, file: str) -> pd.DataFrame:
        """Cells as text, '' where missing, indexed by the first column."""
        path, name = self.folder / file, f"{self.name} ({file})"
        if not path.is_file():
            raise InputError(f"{name}: there is no such file. Put it beside the control file.")
        comment = self.settings.get("comment.char") or "#"
        with path.open("r", encoding="utf-8-sig") as stream:
            lines = ("" if line.startswith(comment) else line for line in stream)
            table = tabulate(split_lines(lines, name), name)
        cells = table.iloc[:, 1:].set_axis(id_index(table.iloc[:, 0]), axis=0)
        check_unique_ids(cells.index, name)
        return cells.mask(cells.isin(self.missing), "")

    def tables(self, key: str, axis: int = 1) -> pd.DataFrame:
        tables = [self.table(file) for file in _listed(self.settings[key])]
        if str(self.settings.get(f"{key}_transposed")).lower() in ("true", "yes"):
            tables = [table.T for table in tables]
        joined = pd.concat(tables, axis=axis)
        return joined.where(joined.notna(), "")

    def codes(self, key: str, ids: pd.Index) -> pd.Series:
        """Sex or cross direction by id, from a file or a column of the covariates, recoded."""
        entry = self.settings[key]
        entry = entry if isinstance(entry, dict) else {"file": entry}
        covariates = self.tables("covar") if "covar" in self.settings else pd.DataFrame()
        if "file" in entry:
            column = self.table(entry["file"]).iloc[:, 0]
        elif entry.get("covar") in covariates:
            column = covariates[entry["covar"]]
        else:
            raise InputError(
                f"{self.name}: {key} names {entry.get('covar')!r}, but must name a file or a "
                f"column of the covariates ({examples(covariates, 8) or 'there are none'})."
            )
        return column.reindex(ids, fill_value="").map(lambda code: entry.get(code, code))

    def calls(self, cells: pd.DataFrame, kind: str) -> np.ndarray:
        """As in R/qtl2, a call outside the codes is missing, such as a line's rare heterozygote."""
        # A code is a place in the cross's list of genotypes: 2 is AB in an F2, but BB in a line.
        possible = [1 << state for state in KINDS[kind][0]]
        possible += {"f2": [AA | AB, AB | BB], "bc": [BB]}.get(kind, [])
        numbered = dict(enumerate(possible, 1))
        given = self.settings.get("genotypes") or DEFAULT_CODES
        codes = {code: numbered[int(float(k))] for code, k in given.items() if float(k) in numbered}
        values = cells.to_numpy(dtype=object)
        stray = ~cells.isin([*codes, ""]).to_numpy()
        what = f"{stray.sum():,} calls ({examples(pd.unique(values[stray]))})"
        if stray.sum() > MAX_STRAY_SHARE * (values != "").sum():
            raise InputError(
                f"{self.name}: {what} are not among the genotypes of a cross of type {kind!r} "
                f"({examples(codes, 8)}). Under genotypes, number its codes from 1 to "
                f"{len(KINDS[kind][0])}, and list those for missing calls under na.strings."
            )
        if stray.any():
            self.notes.append(f"{what} are not among the cross's genotypes, and count as missing.")
        return decode_calls(cells.mask(stray, ""), codes | {"": UNKNOWN}, self.name)

    def markers(self, names: pd.Index) -> pd.DataFrame:
        """The chrom, pos and cm of those markers that are on the map, indexed by name."""
        maps = {key: self.tables(key, axis=0) for key in ("pmap", "gmap") if key in self.settings}
        if not maps:
            raise InputError(f"{self.name}: it names no map. Add gmap or pmap.")
        first = next(iter(maps.values()))
        mapped = names.isin(first.index)
        if not mapped.any():
            raise InputError(
                f"{self.name}: no marker (such as {examples(names)}) is on the map (such as "
                f"{examples(first.index)}). Check the names, and geno_transposed."
            )
        self.notes += note_dropped(names[~mapped], "marker", "not on the map")
        names = names[mapped]
        at = {
            key: to_numbers(table.iloc[:, [1]].reindex(names), self.name, "marker")[:, 0]
            for key, table in maps.items()
        }
        pos = np.nan_to_num(at.get("pmap", 0.0))
        if is_in_bp := np.max(pos) > MAX_MBP:
            self.notes.append(f"The physical map reaches {np.max(pos):,.0f}, so it is read as bp.")
        chrom = first.iloc[:, 0].reindex(names).replace(self.settings.get("x_chr") or "X", "X")
        pos = np.round(pos * (1 if is_in_bp else 1e6))
        return pd.DataFrame({"chrom": chrom, "pos": pos, "cm": at.get("gmap", np.nan)})

    def cross(self) -> Cross:
        settings, kind = self.settings, self.settings["crosstype"].lower()
        if kind not in KINDS:
            raise InputError(
                f"{self.name}: the cross type {kind!r} is not supported, nor is any multi-parent "
                "cross. The types are bc, f2, riself, risib, dh and haploid; for others, give SNP "
                "dosages as the genotypes."
            )
        cells = self.tables("geno")
        ids, markers = id_index(cells.index), self.markers(cells.columns)
        calls = self.calls(cells.loc[:, cells.columns.isin(markers.index)], kind)
        other, effect = settings.get("alleles", ["A", "B"])[:2]
        snps = snp_table(markers.index, markers["chrom"], markers["pos"], effect, other)
        design = {}
        if "sex" in settings:
            design["sex"] = decode_sex(self.codes("sex", ids), self.name)
        if "cross_info" in settings and kind == "f2":
            design["direction"] = decode_direction(self.codes("cross_info", ids), self.name)
        traits = self.tables("pheno") if "pheno" in settings else None
        cm = markers["cm"].to_numpy()
        return Cross(self.name, kind, ids, snps, cm, calls, traits, design, self.notes)
