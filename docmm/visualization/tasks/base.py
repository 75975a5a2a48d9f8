"""The interface of a task's visualizer."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

type Label = dict[str, Any]


class TaskVisualizer(ABC):
    """Draws the labels and predictions of one task. All images are uint8 RGB."""

    @abstractmethod
    def draw_label(self, image: np.ndarray, label: Label) -> np.ndarray:
        """Draw a label.

        Args:
            image: The sample's image, which is not modified.
            label: The stored label, in pixels of ``image``.

        Returns:
            The visualization.
        """

    @abstractmethod
    def draw_prediction(self, image: np.ndarray, output: Any) -> np.ndarray:
        """Draw a prediction.

        Args:
            image: The sample's image, which is not modified.
            output: The data sample that a model returned for it.

        Returns:
            The visualization, with the size of :meth:`draw_label`'s.
        """

    def draw_sample(self, image: np.ndarray, label: Label) -> np.ndarray:
        """Draw a sample for dataset browsing. Defaults to, and is called as, :meth:`draw_label`."""
        return self.draw_label(image, label)
