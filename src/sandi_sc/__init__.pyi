from . import datasets, im, io, tl
from ._messages import SandiWarning
from .tl import Phenotyper

__version__: str
__all__ = ["Phenotyper", "SandiWarning", "datasets", "im", "io", "tl"]
