"""The prior weights in a catalog's table."""

import numpy as np
import pandas as pd

from pymc_rjmlp.io.numbers import to_numbers


def read_weights(
    table: pd.DataFrame, rows: pd.DataFrame, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight and transcript_weight. `rows` has its candidate and trait.

    A transcript's weight may be stated on one of its rows alone, and may differ between traits as
    long as no trait is offered two.
    """
    columns = ["weight", "transcript_weight"]
    stated = pd.DataFrame(to_numbers(table[columns], name), columns=columns)
    candidate, trait = rows["candidate"].to_numpy(), pd.factorize(rows["trait"])[0]
    group = pd.factorize(candidate * (trait.max() + 1) + trait)[0]

    def refuse(bad: pd.Series | np.ndarray, column: str, problem: str) -> None:
        if np.any(bad):
            row = table.iloc[int(np.argmax(bad))]
            raise ValueError(
                f"{name}, line {row.name}: the {column} of {row['transcript'] or row['snps']!r} "
                f"is {row[column] or 'empty'}, {problem}"
            )

    for column in columns:
        refuse(stated[column] < 0, column, "but a weight cannot be negative. Correct it.")
    blank = stated["weight"].isna().to_numpy()
    mixed = blank & (np.bincount(group, ~blank) > 0)[group]
    refuse(mixed, "weight", "but its other patterns have one. Give all of them a weight, or none.")
    weight = stated["weight"].fillna(1.0).to_numpy()
    refuse(
        (np.bincount(candidate, weight) == 0)[candidate],
        "weight",
        "as for all of its patterns. Give one of them a weight above 0, or remove its rows.",
    )

    own = stated["transcript_weight"]
    is_general = (rows["trait"] == "").to_numpy()
    first = own.groupby(group).transform("first")
    general = first.where(is_general).groupby(candidate).transform("first")
    shared = (np.bincount(candidate, is_general) > 0)[candidate]
    expected = general.fillna(first.groupby(candidate).transform("first")).where(shared, first)
    refuse(
        np.abs(own - expected) > 1e-9 * expected,
        "transcript_weight",
        "but another of its rows says otherwise. Give it one value, or name the trait in each row.",
    )
    if (expected == 0).all():
        refuse(own == 0, "transcript_weight", "as for all others. Give one a weight above 0.")
    return weight, expected.fillna(1.0).to_numpy()
