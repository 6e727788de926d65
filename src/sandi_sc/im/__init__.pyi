from ._quantify import quantify as quantify
from ._segment import segment as segment
