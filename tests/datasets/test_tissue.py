import numpy as np
from sklearn.linear_model import LogisticRegression
from slides import some_references

import sandi_sc as ss


def test_a_seed_gives_one_tissue():
    first, same, other = (ss.datasets.tissue(1, size=96, rng=seed)["slide1"].to_numpy() for seed in (1, 1, 2))
    assert np.array_equal(first, same) and not np.array_equal(first, other)


def test_cells_touch_types_are_rare_and_means_do_not_separate_them(embedded):
    table, labels = embedded["sandi"], embedded["slide1_cells"].to_numpy()
    touching = labels[:, 1:][(labels[:, 1:] != labels[:, :-1]) & (labels[:, :-1] > 0)]
    assert len(set(touching)) > 0.5 * labels.max()
    assert table.obs["true_type"].value_counts(normalize=True).min() < 0.02
    means, references = table.to_df().apply(lambda column: column / column.std()), some_references(table, 3)
    score = LogisticRegression().fit(means.loc[references.index], references).score(means, table.obs["true_type"])
    assert 0.5 < score < 0.98
