"""R/qtl2: a YAML or JSON control file and its tables, loose or in a zip file."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.cross import KINDS, Cross, decode_calls
from pymc_rjmlp.io.files import InputError, examples, existing, library, reading
from pymc_rjmlp.io.individuals import check_unique_ids, id_index
from pymc_rjmlp.io.linkage import AA, AB, BB, UNKNOWN
from pymc_rjmlp.io.numbers import to_numbers
from pymc_rjmlp.io.rqtl import direction_labels
from pymc_rjmlp.io.source import sex_labels, snp_table
from pymc_rjmlp.io.tables import split_lines, tabulate

CONTROL = (".yaml", ".yml", ".json")


def read_rqtl2(source: Any) -> Cross:
    path = existing(source)
    with reading(path, "an R/qtl2 cross"):
        if path.suffix.lower() != ".zip":
            return _Control(path, str(path)).cross()
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if n.endswith(CONTROL) and "__MACOSX" not in n]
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
            yaml = library("yaml", name)
            self.settings = yaml.load(text, Loader=yaml.BaseLoader)
        if not isinstance(self.settings, dict) or not {"crosstype", "geno"} <= set(self.settings):
            raise InputError(f"{name}: a control file must give crosstype and geno. Add them.")
        self.missing = ["", *_listed(self.settings.get("na.strings", ["-", "NA"]))]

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

    def labels(self, key: str, ids: pd.Index) -> list[str]:
        """Sex or cross direction: a column of the covariates or a file, and what codes mean."""
        entry = self.settings[key]
        entry = entry if isinstance(entry, dict) else {"file": entry}
        if "file" in entry:
            column = self.table(entry["file"]).iloc[:, 0]
        elif entry.get("covar") in (covariates := self.tables("covar")):
            column = covariates[entry["covar"]]
        else:
            raise InputError(f"{self.name}: {key} must name a file or a column of the covariates.")
        return [entry.get(code, code) for code in column.reindex(ids, fill_value="")]

    def cross(self) -> Cross:
        settings, kind = self.settings, self.settings["crosstype"].lower()
        if kind not in KINDS:
            raise InputError(
                f"{self.name}: the cross type {kind!r} is not supported, nor is any multi-parent "
                "cross. The types are bc, f2, riself, risib, dh and haploid; for others, give SNP "
                "dosages as the genotypes."
            )
        # A code is a place in the cross's list of genotypes: 2 is AB in an F2, but BB in a line.
        calls = [1 << state for state in KINDS[kind][0]]
        calls += {"f2": [AA | AB, AB | BB], "bc": [BB]}.get(kind, [])
        numbered = {str(k): call for k, call in enumerate(calls, 1)}
        given = settings.get("genotypes") or {k: k for k in numbered}
        codes = {code: numbered.get(number, UNKNOWN) for code, number in given.items()}
        cells = self.tables("geno")
        maps = {key: self.tables(key, axis=0) for key in ("pmap", "gmap") if key in settings}
        if not maps:
            raise InputError(f"{self.name}: it names no map. Add gmap or pmap.")
        first = next(iter(maps.values()))
        mapped = cells.columns.isin(first.index)
        if not mapped.any():
            raise InputError(
                f"{self.name}: no marker (such as {examples(cells.columns)}) is on the map (such "
                f"as {examples(first.index)}). Check the names, and geno_transposed."
            )
        notes = []
        if not mapped.all():
            lost = cells.columns[~mapped]
            notes.append(
                f"Dropped {len(lost):,} markers that are not on the map: {examples(lost)}."
            )
        cells = cells.loc[:, mapped]
        at = {
            key: to_numbers(table.iloc[:, [1]].reindex(cells.columns), self.name, "marker")[:, 0]
            for key, table in maps.items()
        }
        chrom = first.iloc[:, 0].reindex(cells.columns).replace(settings.get("x_chr") or "X", "X")
        other, effect = settings.get("alleles", ["A", "B"])[:2]
        pos = np.nan_to_num(at.get("pmap", 0.0) * 1e6).round()
        design = {}
        if "sex" in settings:
            design["sex"] = sex_labels(self.labels("sex", cells.index), female="0")
        if "cross_info" in settings and kind == "f2":
            design["direction"] = direction_labels(self.labels("cross_info", cells.index))
        return Cross(
            self.name,
            kind,
            id_index(cells.index),
            snp_table(cells.columns, chrom, pos, effect, other),
            at.get("gmap", np.full(cells.shape[1], np.nan)),
            decode_calls(cells, codes | {"": UNKNOWN}, self.name),
            self.tables("pheno") if "pheno" in settings else None,
            design,
            notes,
        )
