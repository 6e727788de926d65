"""Draw the README's picture from a simulated slide: python docs/images/overview.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import sandi_sc as ss

sdata = ss.datasets.tissue(2, size=448, masks=False)
ss.im.segment(sdata, membrane=["CD45", "PanCK", "SMA"])
ss.im.quantify(sdata)
ss.tl.embed(sdata)
truth = sdata["sandi"].obs["true_type"]
for _ in range(4):
    ss.tl.set_references(sdata, truth[ss.tl.suggest_references(sdata)].dropna())
ss.tl.classify(sdata)
labels = sdata["sandi"].obs["is_reference"].sum()

figure, (stains, types) = plt.subplots(1, 2, figsize=(11, 4.3), dpi=120, layout="constrained")
ss.pl.segmentation(sdata, channels=["DAPI", "PanCK", "CD3", "CD20", "CD68", "SMA"], ax=stains)
ss.pl.phenotypes(sdata, ax=types)
stains.set_title("Cells found in a simulated slide", loc="left")
types.set_title(f"Named from {labels} labels", loc="left")
figure.canvas.draw()
picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
picture.save(Path(__file__).with_suffix(".jpg"), quality=82, optimize=True)
