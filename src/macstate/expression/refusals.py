"""Refusals of data that is plainly about genes, and so is no other kind of input."""

from macstate.core.errors import InputError, WrongKind


class BadExpression(InputError):
    """Expression that cannot be used as it is."""


class NoSamples(BadExpression, WrongKind):
    """Test results, or probes without their platform. A folder of inputs may hold such files."""
