"""Time-lapse movies: outlines, tracks, shapes, motility and reporter traces."""

from macstate.core.running import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__, __file__)
