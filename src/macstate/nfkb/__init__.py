"""Single-cell NF-κB traces: features, classifiers, maps and the network model."""

from macstate.core.running import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__, __file__)
