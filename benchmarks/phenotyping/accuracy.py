"""Accuracy, proportions, calibration and novelty of the default recipe, beside classifiers of mean intensities."""

import numpy as np
import pandas as pd
from sets import draw, f1, phenotyped, split
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

import sandi_sc as ss

BUDGETS = {"1 a class": 1, "3 a class": 3, "10 a class": 10, "30 a class": 30, "all": 1.0}
SHARES = {"1%": 0.01, "3%": 0.03, "10%": 0.1}
CONTROLS = {
    "logistic": lambda: LogisticRegression(class_weight="balanced", max_iter=500),
    "forest": lambda: RandomForestClassifier(random_state=0),
    "mlp": lambda: MLPClassifier((64,), max_iter=300, learning_rate_init=0.01, random_state=0),
}


def calibration_error(confidence, is_right):
    bins = np.minimum((confidence * 10).astype(int), 9)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def accuracy(table, draws, rng):
    train, test = split(table)
    for name, budget in (BUDGETS | SHARES).items():
        for _ in range(1 if name == "all" else draws):
            named = phenotyped(table, draw(train, budget, rng))
            obs = named.obs.loc[test.index]
            called = obs["phenotype"].astype(str)
            weighted, macro = f1(test, called)
            shares = test.value_counts(normalize=True).sub(called.value_counts(normalize=True), fill_value=0)
            yield {
                "budget": name,
                "references": named.obs["is_reference"].sum(),
                "weighted": weighted,
                "macro": macro,
                "proportions": shares.abs().sum() / 2,
                "calibration": calibration_error(1 - obs["uncertainty"].to_numpy(), (called == test).to_numpy()),
                "error ranking": roc_auc_score(called != test, obs["uncertainty"]),
                "estimate": ss.tl.evaluate(named).weighted_f1 if name == "10 a class" else np.nan,
            }


def controls(table, draws, rng):
    """Score each classifier on z-scored means, both raw and after arcsinh."""
    train, test = split(table)
    raw = table.to_df()
    for transform, means in {"raw": raw, "arcsinh": np.arcsinh(raw / (raw.quantile(0.99) / 5 + 1e-9))}.items():
        means = (means - means.loc[train.index].mean()) / (means.loc[train.index].std() + 1e-9)
        for name in ("3 a class", "10 a class", "all"):
            for _ in range(1 if name == "all" else draws):
                references = draw(train, BUDGETS[name], rng)
                for control, make in CONTROLS.items():
                    model = make().fit(means.loc[references.index], references)
                    weighted, macro = f1(test, model.predict(means.loc[test.index]))
                    yield {"budget": name, "control": f"{control}, {transform}", "weighted": weighted, "macro": macro}


def novelty(table, draws, rng):
    """Leave each class out of the references, and rank the test cells by novelty."""
    train, test = split(table)
    for _ in range(draws):
        references = draw(train, 10, rng)
        for absent in test.unique():
            scores = phenotyped(table, references[references != absent]).obs["novelty"][test.index]
            yield {"novelty": roc_auc_score(test == absent, scores)}


def doubtful(table, draws, rng):
    """Give three of the references a wrong label, and count those that are flagged."""
    train, _ = split(table)
    for _ in range(draws):
        references = draw(train, 10, rng)
        wrong = pd.Index(rng.choice(references.index, 3, replace=False))
        references[wrong] = [rng.choice(train[train != label].unique()) for label in references[wrong]]
        flagged = phenotyped(table, references).obs["doubtful"][references.index]
        yield {"wrong flagged": flagged[wrong].mean(), "right flagged": flagged.drop(wrong).mean()}
