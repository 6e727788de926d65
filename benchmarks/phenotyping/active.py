"""Active learning from no labels, with the true types as the answers."""

from sets import f1, split

import sandi_sc as ss

ROUND = 6
LAST = {"default": 60, "paper": 60, "entropy": 60, "random": 102}


def active_learning(table, strategy, rng):
    train, test = split(table)
    table = table.copy()
    for count in range(ROUND, LAST[strategy] + 1, ROUND):
        names = ss.tl.suggest_references(table, ROUND, strategy, among=train.index, rng=rng)
        ss.tl.set_references(table, train[names])
        labels = table.obs["reference_label"].dropna()
        if labels.nunique() > 1:
            ss.tl.classify(table)
        called = table.obs["phenotype"][test.index] if labels.nunique() > 1 else [labels.iloc[0]] * len(test)
        yield {"strategy": strategy, "labels": count, "weighted": f1(test, called)[0]}
