"""Training scenes: each kind draws one example, real, simulated or a mixture."""

import numpy as np
import stains
from annotated import SETS, fields
from layouts import SIDE, cut_out_nuclei, fibres, grow_cells, pack_nuclei, texture
from scipy import ndimage
from skimage.segmentation import find_boundaries, relabel_sequential

from sandi_sc._segmentation.examples import IGNORED, Example, log_uniform
from sandi_sc._segmentation.levels import Levels, sample_blocks, sampling_step


def normalised(pixels: np.ndarray, brightfield: bool = False) -> np.ndarray:
    """Normalise each channel as `segment` does."""
    blocks = sample_blocks(pixels, max(sampling_step(pixels.shape), 4))
    return Levels.fit(blocks, tuple((channel,) for channel in range(len(pixels))), brightfield).apply(pixels)


class Scenes:
    """Draws examples from the images of one split."""

    def __init__(self, split: str, rng: np.random.Generator) -> None:
        self.rng = rng
        self.real = {
            name: [
                Example(normalised(field.pixels, name.endswith("brightfield")), relabel_sequential(field.labels)[0])
                for field in fields(name, split)
            ]
            for name in SETS
        }
        self.codex = self.real.pop("codex_expert")[0]
        self.stamps = cut_out_nuclei([example for group in self.real.values() for example in group], rng)
        # An image with many nuclei is drawn more often, though not in proportion.
        counts = {name: np.sqrt([len(example.positive) for example in group]) for name, group in self.real.items()}
        self.odds = {name: count / count.sum() for name, count in counts.items()}

    def annotated(self, name: str) -> Example:
        return self.real[name][self.rng.choice(len(self.real[name]), p=self.odds[name])]

    def _nuclei(self, real_share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Labels and stain of nuclei, from a real image or packed anew, and the cells around them."""
        rng, diameter = self.rng, self.rng.uniform(12, 20)
        if rng.random() < real_share:
            example = self.annotated("kromp" if rng.random() < 0.4 else "dsb2018_fluorescence")
            step = example.diameter / diameter
            corner = rng.random(2) * np.maximum(np.array(example.labels.shape) - SIDE * step, 0)
            stain, nuclei = (
                ndimage.affine_transform(plane, [step, step], corner, (SIDE, SIDE), order=order)
                for plane, order in ((example.pyramid[0][0], 1), (example.labels, 0))
            )
            stain = 1.5 * np.maximum(stain, 0)
        else:
            nuclei, chromatin = pack_nuclei(self.stamps, rng, diameter)
            stain = stains.stain_nuclei(nuclei, chromatin, rng)
        return nuclei, stain, grow_cells(nuclei, rng, diameter)

    def dense_nuclei(self) -> Example:
        nuclei, stain, cells = self._nuclei(real_share=0)
        if self.rng.random() < 0.15:
            stain = stain + log_uniform(self.rng, 0.1, 0.7) * stains.stain_cytoplasm(cells, nuclei, self.rng)
        return Example(normalised(stains.fluorescence(stain, self.rng, cells > 0, clutter=0.12)[None]), nuclei)

    def whole_cells(self) -> Example:
        rng = self.rng
        nuclei, stain, cells = self._nuclei(real_share=0.25)
        share = rng.choice([0, rng.uniform(0.1, 0.9), 1], p=[0.06, 0.6, 0.34])
        positive = rng.random(cells.max() + 1) < share
        if rng.random() < 0.3:
            # A section misses the nucleus of some cells.
            stain = stain * ~(positive & (rng.random(len(positive)) < 0.06))[cells]
        membrane = stains.stain_membranes(cells, nuclei, positive, rng) + stain * rng.uniform(0, 0.3) ** 2
        if share == 1 and rng.random() < 0.35:
            # Several markers merged, of which no one can say which cells carry which.
            membrane = np.maximum(membrane * rng.uniform(0, 1), stains.stain_cytoplasm(cells, nuclei, rng))
            positive = None
        channels = [
            stains.fluorescence(stain, rng, cells > 0, 0.1),
            stains.fluorescence(membrane, rng, cells > 0, 0.35),
        ]
        return Example(normalised(np.stack(channels)), cells, positive)

    def _codex_window(self) -> tuple[np.ndarray, np.ndarray]:
        top, left = (self.rng.integers(size - SIDE) for size in self.codex.labels.shape)
        window = np.s_[..., top : top + SIDE, left : left + SIDE]
        return self.codex.pyramid[0][window], self.codex.labels[window]

    def codex_cells(self) -> Example:
        """Real whole cells, with the one annotated tile's marker channels remixed so that they are not memorised."""
        rng = self.rng
        (nucleus, membrane, cytoplasm), cells = self._codex_window()
        marker = [membrane, membrane, np.maximum(membrane, cytoplasm), cytoplasm][rng.integers(4)]
        positive = None
        if rng.random() < 0.45:
            # The experts did not say which cells carry the marker, but in the plainest cases its brightness does.
            means = np.bincount(cells.ravel(), marker.ravel()) / np.maximum(np.bincount(cells.ravel()), 1)
            above = means - np.percentile(marker, 10)
            positive = np.select([above > 0.25, above < 0.07], [1, 0], IGNORED)
        else:
            foreign = self._codex_window()[0][rng.integers(1, 3)]
            diffuse = ndimage.gaussian_filter(nucleus, log_uniform(rng, 0.5, 8)) * np.exp(0.3 * texture(rng, 4, 8))
            parts = np.stack([marker, foreign, diffuse, fibres(rng)])
            marker = np.tensordot(rng.dirichlet([2, 0.7, 1, 0.3]), parts, 1) * rng.uniform(1, 1.6)
        if rng.random() < 0.4:
            nucleus = (nucleus + (haze := rng.uniform(0, 0.8)) * ndimage.gaussian_filter(nucleus, 7)) / (1 + haze)
        return Example(np.stack([nucleus, marker]), cells, positive)

    def codex_nuclei(self) -> Example:
        """Real crowded nuclei. The outlines are of cells, a little wider, so their outermost pixels are not scored."""
        planes, cells = self._codex_window()
        return Example(planes[:1], np.where(find_boundaries(cells, mode="inner"), IGNORED, cells))

    def histology(self) -> Example:
        nuclei, stain, cells = self._nuclei(real_share=0.1)
        density = stains.haematoxylin_and_eosin(stain, nuclei, cells, self.rng)
        return Example(normalised(stains.transmitted(density, self.rng), brightfield=True), nuclei)

    def immunohistochemistry(self) -> Example:
        nuclei, stain, cells = self._nuclei(real_share=0.1)
        density, shown = stains.chromogens(stain, nuclei, cells, self.rng)
        return Example(normalised(stains.transmitted(density, self.rng), brightfield=True), shown)

    def empty(self) -> Example:
        pixels = np.stack([stains.empty_channel(self.rng) for _ in range(self.rng.integers(1, 4))])
        if brightfield := len(pixels) == 3:
            pixels = 1 + log_uniform(self.rng, 0.003, 0.1) * pixels / (pixels.std() + 1e-6)
        example = Example(normalised(pixels, brightfield), np.zeros((SIDE, SIDE), np.int32))
        # Glass is also seen enlarged, as it is between small cells.
        example.diameter = self.rng.uniform(9, 20)
        return example
