"""Fills the bundled Sentinel-2 cube without training, and draws some of its dates: the README's picture."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import hpfilter_train
from hpfilter_train.data import load_sentinel2

SIDE = 50
DATES = ("2018-07-26", "2019-08-30", "2020-09-08", "2020-10-28")
# The bands shown as red, green and blue, and the reflectance × 10,000 at which each is brightest.
COLOURS = {"B11": 3500, "B8A": 5500, "B4": 2200}

pixels = load_sentinel2()
images = pixels.values.T.reshape(len(pixels.channels), -1, SIDE, SIDE)
bands = {name: (("time", "y", "x"), image) for name, image in zip(pixels.channels, images, strict=True)}
cloudy = xr.Dataset(bands, {"time": pixels.dates})
filled = hpfilter_train.fill(cloudy)

figure, panels = plt.subplots(2, len(DATES), figsize=(8, 4.2), layout="constrained")
for row, cube, title in zip(panels, (cloudy, filled), ("observed", "filled"), strict=True):
    for axes, date in zip(row, DATES, strict=True):
        scene = cube.sel(time=date, method="nearest")
        colours = np.dstack([scene[band] / brightest for band, brightest in COLOURS.items()])
        axes.imshow(np.nan_to_num(colours, nan=1).clip(0, 1))
        axes.set(xticks=[], yticks=[], title=str(scene["time"].values)[:10] if cube is cloudy else "")
    row[0].set_ylabel(title)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "before_and_after.png", dpi=100)
