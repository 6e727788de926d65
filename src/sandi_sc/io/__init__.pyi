from ._images import read_images as read_images
from ._masks import add_masks as add_masks
from ._metadata import add_metadata as add_metadata
from ._pixel_size import set_pixel_size as set_pixel_size
from ._points import add_points as add_points
from ._store import read as read
from ._store import write as write
