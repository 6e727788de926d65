"""A turn and a shift, and the one place that fixes their signs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Motion:
    """Turn an image by `angle` (degrees, counter-clockwise as displayed) about its centre, then move it by `dy, dx`."""

    shape: tuple[int, int]
    dy: float = 0.0
    dx: float = 0.0
    angle: float = 0.0

    @property
    def centre(self) -> np.ndarray:
        """The point that the image turns about."""
        return (np.array(self.shape) - 1) / 2

    @property
    def rotation(self) -> np.ndarray:
        """The turn as a matrix that acts on `(y, x)` columns."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        return np.array([[cos, -sin], [sin, cos]])

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Find where points `(..., 2)` of the image land."""
        return (points - self.centre) @ self.rotation.T + self.centre + (self.dy, self.dx)

    def undo(self, points: np.ndarray) -> np.ndarray:
        """Find which points of the image land on `points`."""
        return (points - self.centre - (self.dy, self.dx)) @ self.rotation + self.centre

    def then(self, other: "Motion") -> "Motion":
        """Follow this motion by another."""
        dy, dx = other.apply(self.apply(self.centre)) - self.centre
        return Motion(self.shape, float(dy), float(dx), self.angle + other.angle)

    def distance(self, other: "Motion") -> float:
        """Measure how far apart two motions put the image's four corners, on average."""
        points = corners(self.shape)
        return float(np.linalg.norm(self.apply(points) - other.apply(points), axis=1).mean())

    @property
    def is_still(self) -> bool:
        """Whether the corners move by at most a pixel, as dust on the camera would."""
        return self.distance(Motion(self.shape)) <= 1

    @property
    def matrix(self) -> np.ndarray:
        """The motion as a 3 × 3 matrix on (y, x) coordinates in which pixel `i` spans `i` to `i + 1`."""
        offset = self.apply(np.full(2, -0.5)) + 0.5
        return np.vstack([np.column_stack([self.rotation, offset]), [0, 0, 1]])


def corners(shape: Sequence[int]) -> np.ndarray:
    """List the four corner pixels of an image."""
    return np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(shape[-2:]) - 1.0)
