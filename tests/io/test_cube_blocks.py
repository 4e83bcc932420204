"""Blocks with halos see the same neighbours however a cube is stored, and only a few are in memory at a time."""

import weakref

import numpy as np
import pytest
import torch
import xarray as xr
from dask.callbacks import Callback

import hpfilter_train
from hpfilter_train.filling.files import fill_file
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.cubes import blocks, halos, staging, windows
from hpfilter_train.io.destination import Destination
from hpfilter_train.io.layers import Layers
from hpfilter_train.io.objects import open_object
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.methods import Context, Estimate

HALO = 3


class FromTheCorners:
    """Fills with the sum of the pixels at the halo's upper left and lower right corner."""

    context = Context(halo=HALO)

    def fit(self, series):
        return self

    def predict(self, series):
        image = series.values.reshape(*(series.positions.max(axis=0) + 1), -1)
        padded = np.pad(np.nan_to_num(image), [(HALO, HALO), (HALO, HALO), (0, 0)])
        corners = padded[: -2 * HALO, : -2 * HALO] + padded[2 * HALO :, 2 * HALO :]
        return Estimate(mean=corners.reshape(series.values.shape))


def image(shape, seed=0):
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=shape).astype(np.float32)
    cells[1:][rng.random(cells[1:].shape) < 0.3] = np.nan
    return xr.DataArray(cells, dims=("time", "y", "x"), name="v")


def expected(data):
    return data.fillna(sum(data.fillna(0).shift(y=by, x=by, fill_value=0) for by in (HALO, -HALO)))


def fill_with_halo(source, target):
    settings = {"model": FromTheCorners(), "device": torch.device("cpu"), "plot": None, "say": lambda line: None}
    fill_file(str(source), Destination(target, Layers()), ReadOptions(), FillOptions(), **settings)
    return xr.load_dataset(target)["v"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 4 * 8 * 8)
    monkeypatch.setattr(windows, "SLAB_CELLS", 900)


@pytest.mark.parametrize("chunks", [(4, 8, 8), (1, 17, 25), (2, 1, 25), (3, 2, 5), (4, 13, 3)])
def test_the_fill_does_not_depend_on_the_chunks(tmp_path, chunks):
    data = image((4, 17, 25), seed=sum(chunks))
    data.chunk(dict(zip(data.dims, chunks, strict=True))).to_zarr(source := tmp_path / "in.zarr", zarr_format=2)
    xr.testing.assert_equal(fill_with_halo(source, tmp_path / "out.zarr"), expected(data))
    opened = xr.open_zarr(source)["v"]
    for lazy in (opened, opened * 1):
        xr.testing.assert_equal(hpfilter_train.fill(lazy, FromTheCorners()).compute(), expected(data))


@pytest.mark.parametrize("spare_space", [0, 1])
def test_only_a_few_blocks_are_in_memory_at_a_time(tmp_path, monkeypatch, spare_space):
    image((4, 24, 160)).chunk(y=8, x=8).to_zarr(source := tmp_path / "in.zarr", zarr_format=2)
    blocks_read, alive, read = [], [], windows.WindowReader.read

    def counted(self, *arguments):
        cells = read(self, *arguments)
        blocks_read.append(weakref.ref(cells))
        alive.append(sum(block() is not None for block in blocks_read))
        return cells

    monkeypatch.setattr(windows.WindowReader, "read", counted)
    monkeypatch.setattr(staging, "SPARE_SPACE", spare_space)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    fill_with_halo(source, tmp_path / "out.zarr")
    assert len(alive) > 60
    assert max(alive) <= 6


def test_a_store_that_is_opened_in_python_streams_too(tmp_path):
    image((4, 48, 64)).chunk(y=8, x=8).to_zarr(source := tmp_path / "in.zarr", zarr_format=2)
    filled = hpfilter_train.fill(xr.open_zarr(source), FromTheCorners())
    held = []

    def count(key, result, graph, state, worker):
        held.append(sum(np.size(cells) > 100 for cells in state["cache"].values() if isinstance(cells, np.ndarray)))

    with Callback(posttask=count):
        filled.to_zarr(tmp_path / "out.zarr", zarr_format=2, compute=False).compute(num_workers=2)
    assert len(held) >= 48
    assert max(held) <= 6


def test_a_preview_shows_the_middle_of_an_image_unless_that_is_empty(monkeypatch):
    monkeypatch.setattr(halos, "SAMPLED_CELLS", 4 * 9)
    data = image((4, 7, 9))
    middle = open_object(data, ReadOptions(), []).preview()
    np.testing.assert_array_equal(middle.values[..., 0].T, data.values[:, 2:5, 3:6].reshape(4, 9))
    assert middle.positions.max(axis=0).tolist() == [2, 2]
    data[:, 2:5, 3:6] = np.nan
    assert open_object(data, ReadOptions(), []).preview().observed.any()
