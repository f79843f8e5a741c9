"""What a figure shows."""

import numpy as np


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def points(figure):
    return [np.array(line.get_xydata(), float).tolist() for line in figure.axes[0].lines]
