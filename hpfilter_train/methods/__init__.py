"""The ways to fill that need no training, and the stacking, bounds, intervals and scores that go with any way.

The names here are what a method of your own needs; docs/extending.md has an example.
"""

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.method import Method

__all__ = ["Context", "Estimate", "Method", "Series"]
