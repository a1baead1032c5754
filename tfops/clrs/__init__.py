"""The thirty CLRS-30 tasks: random problems with the right answer at every step."""

from tfops.clrs import probing, samplers, specs

__all__ = ["probing", "samplers", "specs"]
