"""A fitted way from pixels to features, held as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

Network = TypeVar("Network", bound=nn.Module)
_PREFIX = "network."


@dataclass(frozen=True, eq=False)
class Encoder:
    """`settings` is JSON, and always has `recipe`; `arrays` holds the normalisation and the weights.

    The default recipe's settings have `blocks`, the width of each block of features; the first has one a marker.
    """

    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def load_into(self, network: Network) -> Network:
        """Give `network` the stored weights."""
        state = {name.removeprefix(_PREFIX): array for name, array in self.arrays.items() if name.startswith(_PREFIX)}
        network.load_state_dict({name: torch.tensor(array) for name, array in state.items()}, strict=False)
        return network.eval()


def network_arrays(network: nn.Module) -> Mapping[str, np.ndarray]:
    """Give a network's weights as an encoder stores them."""
    state = network.state_dict().items()
    return {_PREFIX + name: np.ascontiguousarray(value.cpu().numpy()) for name, value in state if value.ndim}


def without_seed(build: "type[Network]", n_channels: int) -> Network:
    """Build a network whose weights will be replaced, leaving torch's random state as it was."""
    with torch.random.fork_rng([]):
        return build(n_channels)
