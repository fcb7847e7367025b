"""A fit's findings in plain sentences. They say "associated", as a locus proves no mechanism."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pymc_rjmlp.summaries.interactions import interactions
from pymc_rjmlp.summaries.matching import SURE
from pymc_rjmlp.summaries.sets import Members, likely_transcripts, name_transcripts, two_decimals
from pymc_rjmlp.summaries.store import Fit

_N_NAMED = 5
_CLEAR = 0.9


def describe(fit: Fit, traits: Sequence[str]) -> dict[str, list[str]]:
    """For each trait, what was found and what was not. `rj.diagnose` says whether to trust it."""
    transcripts, interacting = likely_transcripts(fit), interactions(fit, traits)
    signals, sets, pips = (fit.table(name) for name in ("signals", "sets", "transcripts"))
    ties = sets[(sets["level"] == "snp") & (sets["group"] == 1) & (sets["before"] == 0)]
    sure = pips[pips["pip"] >= SURE]
    text = {}
    for trait in traits:
        t, groups = fit.traits.index(trait), interacting.get(trait, {})
        own = list(signals[signals["trait"] == trait].itertuples())
        sound, apart = [s for s in own if not s.outlier], [s for s in own if s.outlier]
        found = [s for s in sound if s.probability >= SURE]
        named = {m[0] for s in found + apart for m in transcripts.get((trait, s.set), [])}
        lines = [
            f"The transcript {row.transcript} is associated (pip {_chance(row.pip)}), but the data "
            "do not say through which of its SNPs."
            for row in sure[sure["trait"] == trait].itertuples()
            if row.transcript not in named
        ]
        if not (found or lines):
            lines = [_nothing(0.0 if apart else float(np.mean(fit.draws("size")[:, :, t] > 0)))]
        for s in sound:
            copies = ties["member"][(ties["trait"] == trait) & (ties["set"] == s.set)].tolist()
            members = None if pips.empty else transcripts.get((trait, s.set), [])
            effect = _effect(fit, s, interacts=any(s.set in group for group in groups))
            lines.append(" ".join(_signal(s, copies, effect, members)))
        lines += [
            _interaction([s.lead_snp for s in sound if s.set in group], probability)
            for group, probability in groups.items()
        ]
        if not fit.is_sampled:
            lines = [_selected(found)]
        lines += _conflicts(found, transcripts)
        lines += [
            f"Set apart: the association with {_place(s)} vanishes without the individual "
            f"{s.outlier}, so it is not a finding. Check that value, or rank-transform the trait."
            for s in apart
        ]
        text[trait] = [*lines, *_variance(fit, t, with_loci=bool(found) and not apart)]
    return text


def _variance(fit: Fit, trait: int, with_loci: bool) -> Iterator[str]:
    shares = {
        part: fit.draws(part)[:, :, trait]
        for part in ("explained", "background")
        if part in fit.about["variables"] and fit.draws(part).ndim == 3
    }
    if with_loci and "explained" in shares:
        lower, upper = np.quantile(shares["explained"], [0.025, 0.975])
        yield (
            f"Together the loci explain {_percent(shares['explained'].mean())} of the variance "
            f"that the covariates leave (95% interval {_percent(lower)} to {_percent(upper)})."
        )
    if "background" in shares:
        share = _percent(shares["background"].mean())
        yield f"The polygenic background explains {share} of the variance."


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def _chance(probability: float) -> str:
    return "above 0.99" if probability > 0.99 else two_decimals(probability)


def _listed(names: list[str]) -> str:
    if len(names) > _N_NAMED:
        return f"{', '.join(names[: _N_NAMED - 1])} and {len(names) - _N_NAMED + 1} others"
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _place(signal: Any) -> str:
    """The lead SNP, and as much of its position as is known and its name does not give."""
    snp, chrom, cm = signal.lead_snp, signal.chrom, getattr(signal, "cm", np.nan)
    if not chrom or re.match(rf"(chr)?{re.escape(chrom)}[:_]{signal.pos}(?!\d)", snp):
        return str(snp)
    if signal.pos > 0:
        return f"{snp} ({chrom}:{signal.pos:,})"
    return f"{snp} (chromosome {chrom}{f', {cm:.1f} cM' if np.isfinite(cm) else ''})"


def _nothing(any_active: float) -> str:
    text = f"Nothing found: no locus is associated with a probability of {SURE} or more."
    if any_active >= SURE:
        text += f" Some candidate is involved (probability {_chance(any_active)}), but the data do"
        text += " not say which."
    return text


def _selected(found: list[Any]) -> str:
    if not found:
        return "Nothing found: the stepwise search selected no marker."
    return (
        f"The stepwise search selected as associated: {', '.join(map(_place, found))}. It gives "
        "no probabilities, and a linked marker may fit as well as one that it selected."
    )


def _interaction(leads: list[str], probability: float) -> str:
    loci = (
        f"the loci at {_listed(leads)}"
        if len(leads) > 1
        else f"the locus at {leads[0]} and a SNP that has no signal of its own"
    )
    return (
        f"There is an interaction between {loci} (probability {_chance(probability)}): the effect "
        "of one depends on the genotype at another."
    )


def _signal(
    signal: Any, copies: list[str], effect: str, transcripts: Members | None
) -> Iterator[str]:
    chance, place = _chance(signal.probability), _place(signal)
    if signal.probability < SURE:
        yield f"Suggestive only: a locus near {place} has probability {chance}."
        return
    yield f"Signal {signal.set}: the locus at {place} is associated (probability {chance})."
    if signal.n_snps == 1:
        yield "Its 95% credible set is that SNP alone."
    else:
        yield f"Its 95% credible set has {signal.n_snps:,} SNPs."
    if len(copies) > 1:
        yield f"{_listed(copies)} tie: the data cannot tell them apart."
    if effect:
        yield effect
    if transcripts is not None:
        yield from _transcripts(signal, transcripts)


def _effect(fit: Fit, signal: Any, interacts: bool) -> str:
    allele = f"allele {signal.effect_allele}" if signal.effect_allele else "the effect allele"

    def change(effect: float, lower: float, upper: float) -> str:
        return (
            f"each copy of {allele} changes the trait by {effect:+.3g} "
            f"(95% interval {lower:.3g} to {upper:.3g})."
        )

    if "curves" in fit.about["tables"]:
        curve = fit.table("curves")[fit.table("curves")["snp"] == signal.lead_snp]
        if curve.empty:
            return ""
        peak = curve.loc[curve["effect"].abs().idxmax()]
        size = change(*peak[["effect", "lower", "upper"]])
        return f"Its effect is largest at time {peak['time']:g}, when {size}"
    link = " with its part of an interaction, and on average" if interacts else ", and"
    size = change(signal.effect, signal.effect_lower, signal.effect_upper)
    return f"It explains {_percent(signal.variance_explained)} of the variance{link} {size}"


def _transcripts(signal: Any, members: Members) -> Iterator[str]:
    if (through := signal.through_transcript) < 0.05:
        yield "No transcript of the catalog accounts for it."
        return
    leader, pip, group = members[0]
    tied = [member for member, _, own in members if own == group]
    if pip >= _CLEAR and through >= _CLEAR and len(tied) == 1:
        yield f"It is associated through the transcript {leader} (pip {_chance(pip)})."
    else:
        yield (
            f"It goes through a transcript with probability {_chance(through)}; the candidates, "
            f"with their pip, are {name_transcripts(members)}."
        )
    if len(tied) > 1:
        yield (
            f"{_listed(tied)} tie: they have the same genotypes behind them, so only the "
            "catalog's weights can tell them apart."
        )
    if _has_direction(signal):
        verb = "raises" if signal.sign_agrees > 0.5 else "lowers"
        yield f"The allele that raises the expression of {leader} {verb} the trait."


def _has_direction(signal: Any) -> bool:
    return bool(max(signal.sign_agrees, 1 - signal.sign_agrees) >= SURE)


def _conflicts(found: list[Any], transcripts: dict[tuple[str, int], Members]) -> list[str]:
    """One transcript cannot both raise and lower a trait."""
    directions = defaultdict(set)
    for signal in found:
        if _has_direction(signal) and signal.through_transcript >= 0.5:
            directions[transcripts[signal.trait, signal.set][0][0]].add(signal.sign_agrees > 0.5)
    return [
        f"The eQTLs of {transcript} point in opposite directions, which speaks against its "
        "expression as the cause."
        for transcript, seen in directions.items()
        if len(seen) > 1
    ]
