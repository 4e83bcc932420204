"""The fill that needs neither training nor a flag."""

from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.source import Source
from hpfilter_train.methods.bounds import NotBelowZero
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.whittaker import Whittaker


def default_method(options: FillOptions, source: Source) -> Method:
    return NotBelowZero(Whittaker())
