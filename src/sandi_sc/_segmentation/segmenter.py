"""A trained network, and its file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from sandi_sc._files import PathLike
from sandi_sc._nn.weights import load_weights, save_weights
from sandi_sc._segmentation.network import UNet

_KIND, _VERSION = "segmenter", 1
SHIPPED_WEIGHTS = Path(__file__).with_name("weights.safetensors")


class Segmenter:
    """A trained segmentation network, as returned by `ss.im.train_segmenter`; pass it to `ss.im.segment` as `model`.

    Attributes
    ----------
    network
        The torch module.
    training
        A record of how it was trained.
    """

    def __init__(self, network: UNet, training: Mapping[str, Any]) -> None:
        self.network = network.eval()
        self.training = dict(training)

    def __repr__(self) -> str:
        return f"Segmenter({', '.join(f'{key}={value!r}' for key, value in self.training.items())})"

    def save(self, path: PathLike) -> None:
        """Write the segmenter to a safetensors file, which holds numbers and no code."""
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        save_weights(path, arrays, self.training, kind=_KIND, version=_VERSION)

    @classmethod
    def load(cls, path: PathLike = SHIPPED_WEIGHTS) -> "Segmenter":
        """Read a file written by `save`, or by default the weights that come with the package."""
        arrays, training = load_weights(path, kind=_KIND, version=_VERSION)
        # On the meta device no weights are drawn, so torch's global random state stays as it is.
        with torch.device("meta"):
            network = UNet()
        try:
            network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()}, assign=True)
        except RuntimeError as error:
            raise ValueError(f"{path} holds the weights of another network than this sandi_sc has.") from error
        return cls(network, training)
