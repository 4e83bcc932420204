"""Made-up raster files. Their values rise in a straight line, which `LINEAR` restores exactly."""

from datetime import date, timedelta

import numpy as np
import rasterio

LINEAR = ("--order", 2, "--alpha", 1)
DAYS = [date(2021, 3, 1) + timedelta(16 * step) for step in range(6)]
CLOUDY = 2


def write_raster(path, bands, nodata=None, corner=(0, 0), pixel=30, describe=None, **profile):
    """`corner` is the row and column at which it starts."""
    bands = bands.reshape(-1, *bands.shape[-2:])
    transform = rasterio.Affine(pixel, 0, 5e5 + 30 * corner[1], 0, -pixel, 5e6 - 30 * corner[0])
    count, height, width = bands.shape
    profile = {"driver": "GTiff", "crs": "EPSG:32633", "transform": transform, "nodata": nodata} | profile
    if path.suffix == ".jp2":
        profile |= {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", width=width, height=height, count=count, dtype=bands.dtype, **profile) as file:
        file.write(bands)
        if describe:
            describe(file)
    return path


def read_raster(path):
    with rasterio.open(path) as file:
        return file.read()


def truth(level, step, shape=(3, 4), corner=(0, 0)):
    rows, columns = np.indices(shape)
    return (level + 10 * step + 100 * (rows + corner[0]) + columns + corner[1]).astype(np.uint16)


def stack(shape=(3, 4)):
    """A band for each date, with 0 on the cloudy one."""
    return np.stack([truth(500, step, shape) * (step != CLOUDY) for step in range(len(DAYS))])


def dated(file):
    file.descriptions = list(map(str, DAYS))


def write_stack(path, shape=(3, 4), **profile):
    return write_raster(path, stack(shape), **{"nodata": 0, "describe": dated} | profile)


def write_scenes(folder, name, bands=("B04", "B08", "QA"), nodata=0):
    """Red, near infrared and a quality band whose bit 3 marks the cloud."""
    for step, day in enumerate(DAYS):
        cloud = 5000 * (step == CLOUDY)
        layers = [truth(500 + cloud, step), truth(3000 + cloud, step), np.full((3, 4), 8 * bool(cloud), np.uint8)]
        for band, cells, mark in zip(bands, layers, (nodata, nodata, None), strict=False):
            write_raster(folder / name.format(day=day, band=band, step=step), cells, mark)
    return folder


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
