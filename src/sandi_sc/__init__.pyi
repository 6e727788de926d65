from . import datasets, im, io, tl
from ._messages import SandiWarning
from ._segmentation.segmenter import Segmenter
from .tl import Phenotyper

__version__: str
__all__ = ["Phenotyper", "SandiWarning", "Segmenter", "datasets", "im", "io", "tl"]
