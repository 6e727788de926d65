# %% [markdown]
# # Phenotype cells from a few labels
#
# Run this as a script, or cell by cell in VS Code or with Jupytext. It uses simulated slides. For your own, start with
# `ss.io.read_images(folder)` and then `ss.im.segment`, `ss.io.add_masks` or `ss.io.add_points`.

# %%
import sandi_sc as ss

sdata = ss.datasets.tissue(2, size=384)
ss.im.quantify(sdata)
ss.tl.embed(sdata)

# %% [markdown]
# Name the suggested cells, a dozen at a time. Here the simulator answers; with your own slides, `ss.annotate(sdata)`
# shows each cell and takes your answer.

# %%
truth = sdata["sandi"].obs["true_type"]
for _ in range(4):
    names = ss.tl.suggest_references(sdata, n=12)
    ss.tl.set_references(sdata, truth[names])
ss.tl.classify(sdata)

# %% [markdown]
# It went well if the estimate has stopped rising with more labels, and each row of the gallery shows one kind of cell.

# %%
print(ss.tl.evaluate(sdata))
ss.pl.gallery(sdata, "random")

# %% [markdown]
# The model names the cells of new slides with the same panel, with no labels there.

# %%
ss.Phenotyper.from_sdata(sdata).save("panel.sandi")
new = ss.datasets.tissue(1, size=384, rng=1)
ss.im.quantify(new)
ss.Phenotyper.load("panel.sandi").predict(new)
scores = ss.tl.evaluate(new, "true_type")
print(scores)
