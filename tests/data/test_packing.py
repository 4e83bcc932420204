import numpy as np
import pytest

from hpfilter_train.io.cubes.packing import Packing


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "int64"])
@pytest.mark.parametrize("place", ["min", "max", "inside"])
def test_integers_are_rounded_and_clipped_but_never_wrap_or_become_nodata(dtype, place):
    limits = np.iinfo(dtype)
    nodata = {"min": limits.min, "max": limits.max, "inside": 7}[place]
    packing = Packing.of(np.dtype(dtype), {"_FillValue": np.dtype(dtype).type(nodata)}, [])
    values = np.sort(np.r_[np.random.default_rng(0).uniform(-20, 20, 300), -1e30, 1e30, nodata, 7.2, 6.8])
    cells = packing.pack(values)
    assert nodata not in cells.tolist()
    assert (cells[1:] >= cells[:-1]).all()
    np.testing.assert_allclose(cells.astype(float), values.clip(limits.min, limits.max), atol=1, rtol=1e-15)
    assert packing.pack(np.array([np.nan])).tolist() == [nodata]


def test_unsigned_bands_stored_as_signed_keep_their_upper_half():
    packing = Packing.of(np.dtype("int16"), {"_Unsigned": "true", "_FillValue": np.int16(-1), "scale_factor": 0.5}, [])
    stored = np.array([40000, 65535, 3], np.uint16).view(np.int16)
    np.testing.assert_array_equal(packing.unpack(stored), [20000, np.nan, 1.5])
    np.testing.assert_array_equal(packing.pack(packing.unpack(stored)), stored)
