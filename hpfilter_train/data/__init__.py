"""Series, their readers, masking and normalisation. Configs name the sources, splits and maskings listed here."""

from hpfilter_train.data.masking import CellMasking, DateMasking, DateRunMasking, MixedMasking, RunMasking
from hpfilter_train.data.published import load_beijing, load_etth1, load_physionet2012
from hpfilter_train.data.sources import load_file, load_sentinel2
from hpfilter_train.data.splits import CellSplit, DateSplit, SeriesSplit, TimeSplit
from hpfilter_train.data.synthetic import make_synthetic

__all__ = [
    "CellMasking",
    "CellSplit",
    "DateMasking",
    "DateRunMasking",
    "DateSplit",
    "MixedMasking",
    "RunMasking",
    "SeriesSplit",
    "TimeSplit",
    "load_beijing",
    "load_etth1",
    "load_file",
    "load_physionet2012",
    "load_sentinel2",
    "make_synthetic",
]
