from ._quantify import quantify as quantify
from ._register import register as register
from ._segment import segment as segment
from ._train_segmenter import train_segmenter as train_segmenter
