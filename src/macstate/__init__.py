"""What state are these macrophages in?

>>> import macstate
>>> result = macstate.profile("counts.csv")  # doctest: +SKIP
"""

from macstate.core.running import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__, __file__)
