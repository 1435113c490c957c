"""Searches data for the templates of a bank of any size. docs/search.md is the manual."""

from ._knots import Knots
from ._run import TRIGGER, Batch, batches, run
from ._segments import Segments
from ._taylorf2 import TaylorF2
from ._templates import Arrays, Bank, Templates

__all__ = [
    "TRIGGER",
    "Arrays",
    "Bank",
    "Batch",
    "Knots",
    "Segments",
    "TaylorF2",
    "Templates",
    "batches",
    "run",
]
