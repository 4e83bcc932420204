"""Encoders and heads, as configs name them. docs/extending.md gives the two interfaces."""

from hpfilter_train.models.auto import AutoHead
from hpfilter_train.models.convolution import ConvEncoder
from hpfilter_train.models.coupled import CoupledHead
from hpfilter_train.models.heads import DirectHead, SmoothingHead
from hpfilter_train.models.reconstruction import Reconstruction
from hpfilter_train.models.recurrent import GRUEncoder
from hpfilter_train.models.refining import RefiningHead
from hpfilter_train.models.seasonal import SeasonalHead
from hpfilter_train.models.transformer import TransformerEncoder
from hpfilter_train.models.variational import VariationalHead

__all__ = [
    "AutoHead",
    "ConvEncoder",
    "CoupledHead",
    "DirectHead",
    "GRUEncoder",
    "Reconstruction",
    "RefiningHead",
    "SeasonalHead",
    "SmoothingHead",
    "TransformerEncoder",
    "VariationalHead",
]
