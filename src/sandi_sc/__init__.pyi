from . import datasets, im, io, pl, tl
from ._app.notebook import annotate
from ._messages import SandiWarning
from ._report.page import report
from ._segmentation.segmenter import Segmenter
from .tl import Phenotyper

__version__: str
__all__ = ["Phenotyper", "SandiWarning", "Segmenter", "annotate", "datasets", "im", "io", "pl", "report", "tl"]
