"""The paper's comparisons on its ovarian set, with its encoder, patches and SVM, on the library's own trainer."""

import copy
import math

import numpy as np
import pandas as pd
import torch
from scipy.stats import false_discovery_control, ranksums
from sets import draw, f1, load, phenotyped, show, split
from torch import nn
from torch.nn import functional

import sandi_sc as ss
from sandi_sc._nn.training import fit, seeded
from sandi_sc._phenotyping import paper
from sandi_sc._phenotyping.patches import Cutter

CPU = torch.device("cpu")
SHARES = {"1%": 0.01, "3%": 0.03, "10%": 0.1, "100%": 1.0}
BATCH = 256


def debiased(first, second, temperature=0.1, same_type=0.01):
    """Equations 6 and 7: NT-Xent, less the share of negatives that are of the same type."""
    vectors = functional.normalize(torch.cat([first, second]))
    odds, count = torch.exp(vectors @ vectors.T / temperature), len(vectors)
    positive = odds[torch.arange(count), torch.arange(count).roll(len(first))]
    negatives = (odds.sum(1) - odds.diagonal() - positive - same_type * (count - 2) * positive) / (1 - same_type)
    return -torch.log(positive / (positive + negatives.clamp(min=(count - 2) * math.exp(-1 / temperature)))).mean()


def whole(patches):
    """The whole patch at the crop's size, for views that are not crops."""
    return functional.interpolate(patches.permute(0, 3, 1, 2), paper.CROP, mode="bilinear")


def sometimes(change):
    def views(patches):
        plain = whole(patches)
        return torch.where(torch.rand(len(plain), 1, 1, 1) < 0.5, change(plain), plain)

    return views


def blur(images):
    bell = functional.normalize(torch.exp(-((torch.arange(5.0) - 2) ** 2) / 2), p=1, dim=0)
    kernel = torch.outer(bell, bell).expand(3, 1, 5, 5)
    return functional.conv2d(functional.pad(images, (2, 2, 2, 2), "reflect"), kernel, groups=3)


def zoom(images):
    return functional.interpolate(images[..., 5:15, 5:15], scale_factor=2, mode="bilinear")


def steps(patches):
    return math.ceil(5 * 0.8 * len(patches) / BATCH)


def some(patches):
    return patches[torch.randperm(len(patches))[:BATCH]]


def moco(patches, epochs, momentum=0.99, queue_size=1024):
    encoder = paper.PaperEncoder(3)
    follower, queue = copy.deepcopy(encoder), functional.normalize(torch.randn(queue_size, 32))

    def batch_loss():
        nonlocal queue
        batch = some(patches)
        with torch.no_grad():
            for slow, fast in zip(follower.parameters(), encoder.parameters(), strict=True):
                slow.lerp_(fast, 1 - momentum)
            keys = functional.normalize(follower(paper.random_crops(batch)))
        queries = functional.normalize(encoder(paper.random_crops(batch)))
        scores = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ queue.T], dim=1) / 0.1
        queue = torch.cat([keys, queue])[:queue_size]
        return functional.cross_entropy(scores, torch.zeros(len(batch), dtype=torch.long))

    fit(encoder, batch_loss, epochs=epochs, steps_per_epoch=steps(patches), learning_rate=1e-3)
    return encoder


def autoencoder(patches, epochs):
    encoder = paper.PaperEncoder(3)
    decoder = nn.Sequential(
        *(nn.Linear(32, 32 * 25), nn.ReLU(), nn.Unflatten(1, (32, 5, 5))),
        *(nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(16, 3, 4, 2, 1), nn.Sigmoid()),
    )
    model = nn.Sequential(encoder, decoder)

    def batch_loss():
        batch = whole(some(patches))
        return functional.mse_loss(model(batch), batch)

    fit(model, batch_loss, epochs=epochs, steps_per_epoch=steps(patches), learning_rate=1e-3)
    return encoder


def supervised(patches, labels, epochs):
    model = nn.Sequential(paper.PaperEncoder(3), nn.Linear(32, int(labels.max()) + 1))

    def batch_loss():
        rows = some(torch.arange(len(patches)))
        return functional.cross_entropy(model(paper.random_crops(patches[rows])), labels[rows])

    fit(model, batch_loss, epochs=epochs, steps_per_epoch=steps(patches), learning_rate=1e-3)
    return model


def feature_sets(patches, training, epochs):
    """Yield each method's name and features."""
    own = patches[training]

    def nine_crops(encoder):
        return encoder.nine_crops()(patches.permute(0, 3, 1, 2)).flatten(1)

    def trained(**options):
        return paper.train(own.numpy(), CPU, epochs, **options)[0]

    yield "SANDI", nine_crops(trained())
    yield "SimCLR", nine_crops(trained(loss=lambda first, second: paper.nt_xent(first, second, 0.1)))
    yield "MoCo", nine_crops(moco(own, epochs))
    yield "Debiased loss", nine_crops(trained(loss=debiased))
    yield "Autoencoder", autoencoder(own, epochs)(whole(patches))
    bins = (patches * 7.999).long().flatten(1, 2) @ torch.tensor([64, 8, 1])
    yield (
        "Colour histogram",
        functional.normalize(torch.zeros(len(bins), 512).scatter_add(1, bins, torch.ones(bins.shape))),
    )
    for name, change in {
        "flip": lambda images: images.flip(2 + int(torch.randint(2, ()))),
        "blur": blur,
        "scale": zoom,
    }.items():
        yield f"SANDI, {name} for crops", trained(views=sometimes(change))(whole(patches))
    for weights in ((0.9, 0.1), (0.8, 0.2), (0.6, 0.4), (1, 1)):
        yield f"SANDI, weights {weights[0]}:{weights[1]}", nine_crops(trained(loss=paper.CombinedLoss(*weights)))


def expansion(table, rng):
    """Table 3: from one reference a class, ten rounds of one more for each class."""
    train, test = split(table)
    start = draw(train, 1, rng)
    for strategy in ("paper", "entropy", "random"):
        references = start
        for round_number in range(11):
            named = phenotyped(table, references, recipe="paper")
            yield {
                "strategy": strategy,
                "round": round_number,
                "weighted": f1(test, named.obs["phenotype"][test.index])[0],
            }
            names = ss.tl.suggest_references(named, len(start), strategy, among=train.index, rng=rng)
            references = pd.concat([references, train[names]])


def main(epochs, draws):
    sdata = load("ovarian_mihc")
    table = sdata["sandi"]
    train, test = split(table)
    by_image = table.obs.groupby("image", observed=True, sort=False).indices.items()
    cut = [Cutter(sdata[key].to_numpy(), 28, 28)(table.obsm["spatial_px"][rows, ::-1]) for key, rows in by_image]
    patches = torch.from_numpy(np.concatenate(cut) / 255)
    rng, rows = np.random.default_rng(0), []
    references = {
        name: [draw(train, share, rng) for _ in range(draws if share < 1 else 1)] for name, share in SHARES.items()
    }
    with seeded(rng, CPU):
        for method, features in feature_sets(patches, table.obs_names.get_indexer(train.index), epochs):
            table.obsm["X_sandi"] = features.detach().numpy()
            for name, sets in references.items():
                calls = (phenotyped(table, own, recipe="paper").obs["phenotype"][test.index] for own in sets)
                rows += [{"method": method, "budget": name, "weighted": f1(test, called)[0]} for called in calls]
            if method == "SANDI":
                rounds = pd.DataFrame([row for _ in range(5) for row in expansion(table, rng)])
        for name in ("10%", "100%"):
            for own in references[name][:5]:
                labels, classes = pd.factorize(own)
                model = supervised(patches[table.obs_names.get_indexer(own.index)], torch.from_numpy(labels), epochs)
                scores = model(patches[table.obs_names.get_indexer(test.index), 4:24, 4:24].permute(0, 3, 1, 2))
                rows.append(
                    {
                        "method": "Supervised CNN",
                        "budget": name,
                        "weighted": f1(test, classes[scores.argmax(1).numpy()])[0],
                    }
                )
    scores = pd.DataFrame(rows).groupby(["method", "budget"], sort=False)["weighted"].agg(list)
    tested = [key for key in scores.index if key[0] != "SANDI" and key[1] != "100%"]
    adjusted = false_discovery_control([ranksums(scores[key], scores["SANDI", key[1]]).pvalue for key in tested])
    cells = scores.map(lambda own: f"{np.mean(own):.3f}")
    cells[[key for key, p in zip(tested, adjusted, strict=True) if p < 0.05]] += " *"
    show(
        f"The paper's comparisons at {epochs} epochs (* differs from SANDI: Wilcoxon, Benjamini-Hochberg, 0.05)",
        cells.unstack().reindex(index=scores.index.unique("method"), columns=list(SHARES)).fillna(""),
    )
    by_round = rounds.pivot_table("weighted", "strategy", "round")
    last = rounds[rounds["round"] == 10].groupby("strategy")["weighted"].agg(list)
    others = ["entropy", "random"]
    by_round["p against paper"] = pd.Series(
        false_discovery_control([ranksums(last[own], last["paper"]).pvalue for own in others]), others
    )
    show("Ten rounds of reference expansion", by_round)
