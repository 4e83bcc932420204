"""Series, hold-outs, masking and normalisation. Configs name the sources, splits and maskings listed here."""

from hpfilter_train.data.masking import (
    CellMasking,
    CloudMasking,
    DateMasking,
    DateRunMasking,
    MixedMasking,
    OwnGapMasking,
    RunMasking,
)
from hpfilter_train.data.splits import CellSplit, CloudSplit, DateSplit, OwnGapSplit, SeriesSplit, TimeSplit
from hpfilter_train.data.synthetic import make_synthetic
from hpfilter_train.lazy import lazy_names

__all__ = [
    "CellMasking",
    "CellSplit",
    "CloudMasking",
    "CloudSplit",
    "DateMasking",
    "DateRunMasking",
    "DateSplit",
    "MixedMasking",
    "OwnGapMasking",
    "OwnGapSplit",
    "RunMasking",
    "SeriesSplit",
    "TimeSplit",
    "load_beijing",
    "load_etth1",
    "load_file",
    "load_physionet2012",
    "load_records",
    "load_sentinel2",
    "make_synthetic",
]

# Configs and checkpoints name the readers here, though they live with the other code that opens files.
__getattr__ = lazy_names(
    __name__,
    {
        "load_beijing": "hpfilter_train.io.published",
        "load_etth1": "hpfilter_train.io.published",
        "load_physionet2012": "hpfilter_train.io.published",
        "load_file": "hpfilter_train.io.loaders",
        "load_records": "hpfilter_train.io.loaders",
        "load_sentinel2": "hpfilter_train.io.loaders",
    },
)
