"""A fit's polygenic background, for new individuals."""

import numpy as np

from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.io.files import examples
from pymc_rjmlp.summaries.prediction_columns import align, locate_called
from pymc_rjmlp.summaries.store import Fit


class NewBackground:
    """What the kinship's SNPs say about these individuals; nothing, if the fit has no weights.

    mean: the background's posterior mean, as traits × individuals.
    heritability: for each trait, the share h of σ² that this background stands for.
    self_kinship: each individual's diagonal of K, which times hσ² is its prior variance.
    """

    def __init__(self, fit: Fit, genotypes: Genotypes) -> None:
        self.mean = np.zeros((len(fit.traits), genotypes.n_individuals))
        self.heritability = np.zeros(len(fit.traits))
        self.self_kinship = np.zeros(genotypes.n_individuals)
        self.notes: list[str] = []
        self.absent: list[str] = []
        if "background" not in fit.about["tables"]:
            return
        self.heritability = fit.table("traits")["heritability"].to_numpy()
        snps, weights = fit.table("background_snps"), fit.table("background")["weights"]
        rows, flipped = locate_called(genotypes, snps)
        for block in genotypes.blocks(len(snps)):
            values = align(genotypes, snps[block], rows[block], flipped[block]).values()
            values -= snps["centre"].to_numpy()[block, None]
            self.mean += np.stack([own[block] for own in weights]) @ values
            self.self_kinship += np.einsum("ij,ij->j", values, values)
        # Filling gaps with the mean shrinks the sum, but makes nobody's background more certain.
        self.self_kinship = np.maximum(self.self_kinship / snps["variance"].sum(), 1.0)

        self.absent = snps["snp"][rows < 0].tolist()
        self.notes.append(
            f"The polygenic background is predicted from {(rows >= 0).sum():,} of its "
            f"{len(snps):,} SNPs; {flipped.sum():,} had their alleles swapped."
        )
        if self.absent:
            share = snps["variance"][rows < 0].sum() / snps["variance"].sum()
            self.notes.append(
                f"{len(self.absent):,} of the background's SNPs ({examples(self.absent)}) are "
                "absent or have other alleles, and are set to their training mean. They carry "
                f"{share:.1%} of the kinship."
            )
