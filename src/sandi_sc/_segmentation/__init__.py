"""Finding cells: a small U-Net, its training, and its application to images of any size."""
