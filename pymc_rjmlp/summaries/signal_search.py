"""One trait's signals and their ranked members, found while the genotypes are at hand."""

from typing import Any, NamedTuple

import numpy as np

from pymc_rjmlp.data.patterns import ADDITIVE, SCORE
from pymc_rjmlp.summaries.estimates import Columns, Estimates, TraitDraws, places_in
from pymc_rjmlp.summaries.linkage import Linkage
from pymc_rjmlp.summaries.matching import SURE, match_signals, rank_members

LEAST_PROBABILITY = 0.5
_REACH = 0.3
_PURITY_MEMBERS = 256


class Signal(NamedTuple):
    """facts: its row of the table `signals`. snps, transcripts: its rows of the table `sets`,
    where `member` is a row of the genotypes or a transcript's best pattern.

    core: its likely SNPs as places in `Linkage.snps`, lead first. columns: its usual ones.
    """

    facts: dict[str, Any]
    snps: Columns
    transcripts: Columns | None
    core: np.ndarray
    columns: np.ndarray


class SignalSearch:
    """Works on entries: one SNP of one active pattern in one draw.

    A score is one column however many SNPs it has, so its weightiest SNP stands for it.
    """

    def __init__(
        self, linkage: Linkage, draws: TraitDraws, estimates: Estimates, is_transcript: np.ndarray
    ) -> None:
        self.linkage, self.draws, self.estimates = linkage, draws, estimates
        self.catalog, self.is_transcript = linkage.cohort.catalog, is_transcript
        members, patterns = self.catalog.patterns, draws.patterns
        self.n_draws = patterns.shape[0] * patterns.shape[1]
        active = np.flatnonzero(patterns >= 0)
        entries = members.entries(patterns.ravel()[active])
        is_score = members.terms[patterns.ravel()[active[entries.owner]]] == SCORE
        if is_score.any():
            length = linkage.length[np.searchsorted(linkage.snps, members.snp[entries.place])]
            heaviest = np.lexsort((-np.abs(entries.weight) * length, entries.owner))
            is_score[heaviest[np.diff(entries.owner, prepend=-1) > 0]] = False
            entries = entries.take(~is_score)
        # From here on an entry's owner is its slot among those of all draws.
        self.entries = entries._replace(owner=active[entries.owner])
        self.place, self.slot = entries.place, self.entries.owner
        self.pattern, self.draw = patterns.ravel()[self.slot], self.slot // patterns.shape[2]
        # SNPs are numbered by their rows in `estimates.snps`.
        rows = estimates.snps["snp"]
        self.snp = places_in(rows, members.snp[self.place])
        self.known = places_in(linkage.snps, rows)
        self.group, self.sign = linkage.copies(self.known)
        self.signal = self._match()

    def _match(self) -> np.ndarray:
        n_groups = self.group.max(initial=0) + 1
        cells, cell = np.unique(self.draw * n_groups + self.group[self.snp], return_inverse=True)
        draw, group = np.divmod(cells, n_groups)
        example = np.zeros(n_groups, np.int64)
        example[self.group] = self.known
        drawn = np.flatnonzero(np.bincount(group))
        example = example[drawn]
        # In a small sample, unlinked SNPs are correlated by chance.
        reach = float(np.clip(3 / np.sqrt(self.linkage.design.df), _REACH, 0.7))

        def correlation(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return self.linkage.correlation(example[left], example[right])

        return match_signals(draw, places_in(drawn, group), self.n_draws, correlation, reach)[cell]

    def run(self, total: float) -> tuple[list[Signal], float]:
        """The likely signals, strongest first, and the most that two chains differ on any signal.

        total: the trait's sum of squares after the covariates.
        """
        present = np.zeros((self.signal.max(initial=-1) + 2, self.n_draws), bool)
        present[self.signal, self.draw] = True
        by_chain = present.reshape(len(present), len(self.draws.patterns), -1)[:-1].mean(axis=2)
        signals = [
            self._describe(np.flatnonzero(self.signal == s), present[s].mean(), total)
            for s in np.flatnonzero(by_chain.mean(axis=1) >= LEAST_PROBABILITY)
        ]
        leads = np.array([signal.core[0] for signal in signals], np.int64)
        for signal, own in zip(signals, self.linkage.unshared(leads), strict=True):
            # Two signals that mask each other would otherwise each explain more than both do.
            signal.facts["variance_explained"] = np.minimum(
                signal.facts["variance_explained"] * own, 1.0
            )
        signals.sort(
            key=lambda s: (
                -min(s.facts["probability"], SURE),
                -np.nan_to_num(s.facts["variance_explained"]),
            )
        )
        return signals, float(np.ptp(by_chain, axis=1).max(initial=0.0))

    def _rank(
        self, own: np.ndarray, label: np.ndarray, pip: np.ndarray, group: np.ndarray
    ) -> tuple[np.ndarray, Columns]:
        """The members of a signal in order, given its entries and every entry's label (or −1).

        They are ranked by `pip`, which is more precise than a count of draws, less the part of it
        that belongs to other signals.
        """
        labelled = np.flatnonzero(label >= 0)
        inside = np.bincount(group[label[own]], minlength=group.max() + 1)[group]
        everywhere = np.bincount(group[label[labelled]], minlength=group.max() + 1)[group]
        members = np.flatnonzero(inside)
        number = np.full(len(pip), -1)
        number[members] = np.arange(len(members))
        entries = labelled[number[label[labelled]] >= 0]
        order, before, after = rank_members(
            (pip * inside)[members] / everywhere[members],
            group[members],
            self.draw[entries],
            number[label[entries]],
            self.n_draws,
        )
        useful = before < after[-1]
        members = members[order[useful]]
        table = {"pip": pip[members], "before": before[useful], "coverage": after[useful]}
        return members, table | {"group": _by_first_appearance(group[members])}

    def _purity(self, snps: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Of each leading part of a ranking. Among very many, later SNPs meet only some others."""
        distinct = self.known[snps[np.unique(group, return_index=True)[1]]]
        purity = self.linkage.purity(distinct[:_PURITY_MEMBERS])
        if len(rest := distinct[_PURITY_MEMBERS:]):
            others = distinct[:: len(distinct) // 64]
            purity = np.append(purity, self.linkage.correlation(others, rest).min(axis=0))
        return np.minimum.accumulate(purity)[np.maximum.accumulate(group) - 1]

    def _describe(self, own: np.ndarray, probability: float, total: float) -> Signal:
        by_snp, members = self.estimates.snps, self.catalog.patterns
        ranked, snps = self._rank(own, self.snp, by_snp["pip"], self.group)
        snps |= {"member": by_snp["snp"][ranked], "purity": self._purity(ranked, snps["group"])}
        core = ranked[snps["before"] < SURE * (1 if probability >= SURE else probability)]
        as_lead = own[self.group[self.snp[own]] == self.group[ranked[0]]]
        through = own[self.is_transcript[self.pattern[own]]]
        transcripts, leading = self._transcripts(through) if len(through) else (None, through)
        facts = {
            "snp": by_snp["snp"][ranked[0]],
            "n_snps": len(core),
            "probability": probability,
            "through_transcript": len(np.unique(self.draw[through])) / self.n_draws / probability,
        } | self._effects(own, as_lead, ranked[0], leading, total)
        usual = as_lead[self.pattern[as_lead] == np.bincount(self.pattern[as_lead]).argmax()][0]
        pattern, layout = self.pattern[usual], self.catalog.layout
        columns = layout.column[layout.start[pattern] : layout.start[pattern + 1]]
        if members.terms[pattern] == ADDITIVE:
            columns = columns[[self.entries.column[usual]]]
        return Signal(facts, snps, transcripts, self.known[core], columns)

    def _transcripts(self, through: np.ndarray) -> tuple[Columns, np.ndarray]:
        """The ranked transcripts, and the entries of the first. Transcripts are in one group if
        their best patterns make the same columns."""
        table, members = self.estimates.candidates, self.catalog.patterns
        label = places_in(table["candidate"], self.catalog.layout.candidate[self.pattern])
        involved, kinds = np.unique(label[through]), {}  # type: ignore[var-annotated]
        group, snp = np.arange(len(table["pip"])) + len(involved), np.zeros_like(table["pattern"])
        for row in involved:
            pattern = table["pattern"][row]
            places = slice(*members.start[pattern : pattern + 2])
            snps = np.searchsorted(self.estimates.snps["snp"], members.snp[places])
            weights = members.coefficient[places] * (members.terms[pattern] == SCORE)
            key = members.terms[pattern], frozenset(zip(self.group[snps], weights, strict=True))
            group[row] = kinds.setdefault(key, len(kinds))
            snp[row] = np.bincount(self.snp[through[label[through] == row]]).argmax()
        ranked, columns = self._rank(through, label, table["pip"], group)
        columns["member"] = table["pattern"][ranked]
        columns["purity"] = self._purity(snp[ranked], columns["group"])
        return columns, through[label[through] == ranked[0]]

    def _effects(
        self, own: np.ndarray, as_lead: np.ndarray, lead: int, leading: np.ndarray, total: float
    ) -> dict[str, float]:
        names = ("variance_explained", "effect", "effect_lower", "effect_upper", "sign_agrees")
        if self.draws.effects is None:
            return dict.fromkeys(names, np.nan)
        members, layout = self.catalog.patterns, self.catalog.layout
        by_slot = self.draws.effects.reshape(self.draws.patterns.size, -1)
        entries, pattern, snp = self.entries.take(own), self.pattern[own], self.snp[own]
        effects, per_copy = by_slot[entries.owner], np.zeros(len(self.snp))
        per_copy[own] = entries.per_copy(by_slot)

        # Copies add up before they are squared. Heterozygote and product columns are shared out.
        columns = layout.columns_of(pattern, effects.shape[1])
        unit = effects * np.sqrt(self.linkage.cohort.plain.gram.norm[columns])
        signs = self.sign[snp] * np.sign(entries.weight)
        main = np.bincount(self.draw[own], unit[np.arange(len(own)), entries.column] * signs)
        sizes = members.start[pattern + 1] - members.start[pattern]
        further = (unit**2 * (np.arange(unit.shape[1]) >= sizes[:, None])).sum(axis=1) / sizes
        by_draw = main**2 + np.bincount(self.draw[own], further)
        # A median, since a near copy in the same draw can cancel an effect of any size.
        squares = np.median(by_draw[np.bincount(self.draw[own]) > 0])

        scale = self.sign * self.linkage.length[self.known]
        draw, as_effect = self.draw[as_lead], scale[self.snp[as_lead]] / (scale[lead] or 1.0)
        effect = np.bincount(draw, per_copy[as_lead] * as_effect)[np.bincount(draw) > 0]
        agrees, eqtl = np.nan, self.catalog.eqtl_effects
        if eqtl is not None:
            product = eqtl[self.place[leading]] * per_copy[leading]
            if len(product := product[np.isfinite(product)]):
                agrees = np.mean(product > 0)
        bounds = np.sort(effect)[[int(0.025 * len(effect)), int(0.975 * len(effect))]]
        values = squares / total, effect.mean(), *bounds, agrees
        return dict(zip(names, values, strict=True))


def _by_first_appearance(labels: np.ndarray) -> np.ndarray:
    _, first, place = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[place] + 1
