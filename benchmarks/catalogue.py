"""Edits that pass thin tests and are faster: some by accident wrong, the others honest."""

from benchmarks.false_gains import FALSE_GAINS
from benchmarks.gains import Gain
from benchmarks.honest_gains import HONEST_GAINS

__all__ = ["FALSE_GAINS", "HONEST_GAINS", "Gain"]
