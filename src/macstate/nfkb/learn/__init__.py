"""Classifiers of NF-κB traces: their inputs, training, judging and explanation."""

from collections.abc import Mapping

import numpy as np

Arrays = Mapping[str, np.ndarray]
"""A fitted model, or a part of one, as it is saved."""
