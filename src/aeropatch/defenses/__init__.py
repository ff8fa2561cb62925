"""Defenses: values that change what a detector is shown."""

from aeropatch.defenses.defended import Defended, Defense
from aeropatch.defenses.filters import Jpeg, LocalGradientSmoothing, Median
from aeropatch.defenses.mask import Mask
from aeropatch.defenses.names import defend

__all__ = ["Defended", "Defense", "Jpeg", "LocalGradientSmoothing", "Mask", "Median", "defend"]
