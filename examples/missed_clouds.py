"""Draws a model's weights on the bundled cube, and measures how they fall around the clouds that its mask knows.

python examples/missed_clouds.py RUN [PICTURE.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.colors import LogNorm
from scipy.ndimage import binary_dilation
from sklearn.metrics import roc_auc_score

import hpfilter_train
from hpfilter_train.data import load_sentinel2
from hpfilter_train.io.loaders import SENTINEL2

SIDE = 50
DATES = {"2019-08-20": "one wisp", "2020-09-03": "haze", "2018-06-06": "edges", "2016-05-27": "shadow"}
# The bands shown as red, green and blue, and the reflectance × 10,000 at which each is brightest.
COLOURS = {"B11": 4500, "B8A": 6500, "B4": 3000}
# The scene classes of clouds and cirrus, and the pixels around one that count as its edge.
CLOUDS, AROUND = (8, 9, 10), np.ones((1, 5, 5))
MASKED = "crimson"

pixels = load_sentinel2()
images = pixels.values.T.reshape(len(pixels.channels), -1, SIDE, SIDE)
bands = {name: (("time", "y", "x"), image) for name, image in zip(pixels.channels, images, strict=True)}
cube = xr.Dataset(bands, {"time": pixels.dates})
called_clear = cube["B4"].notnull()
weights = hpfilter_train.fill(cube, sys.argv[1], parts=True, network_only=True)["B4_weight"].where(called_clear)

with np.load(SENTINEL2) as stored:
    at_edge = binary_dilation(np.isin(stored["scl"], CLOUDS), AROUND)[called_clear.values]
observed = weights.values[called_clear.values]
beside, elsewhere = np.median(observed[at_edge]), np.median(observed[~at_edge])
print(f"Median weight: {beside:.2f} beside a cloud, and {elsewhere:.2f} elsewhere")
print(f"Area under the ROC curve: {roc_auc_score(at_edge, -observed):.2f}")

figure, panels = plt.subplots(2, len(DATES), figsize=(8, 3.8), layout="constrained")
for (above, below), (date, title) in zip(panels.T, DATES.items(), strict=True):
    scene = cube.sel(time=date, method="nearest")
    colours = np.dstack([scene[band] / brightest for band, brightest in COLOURS.items()])
    above.imshow(np.dstack([np.nan_to_num(colours).clip(0, 1), scene["B4"].notnull()]))
    above.set_title(f"{str(scene['time'].values)[:10]}: {title}", fontsize="medium")
    shown = below.imshow(weights.sel(time=date, method="nearest"), norm=LogNorm(0.03, 10))
for axes in panels.flat:
    axes.set(xticks=[], yticks=[], facecolor=MASKED)
panels[0, 0].set_ylabel("observed (red: masked)")
panels[1, 0].set_ylabel("B4_weight")
figure.colorbar(shown, ax=panels[1], format="%g")
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "missed_clouds.png", dpi=100)
