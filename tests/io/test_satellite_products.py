"""Scenes as they are downloaded, and cubes whose bands are a dimension."""

import numpy as np
import pytest
import rasterio
import xarray as xr

import hpfilter_train
from hpfilter_train.data import load_file
from tests.helpers import fill, refused
from tests.io.rasters import CLOUDY, DAYS, LINEAR, files_in, read_raster, truth, write_raster, write_scenes

SCENE = "LC08_L2SP_190026_{day:%Y%m%d}_2022010{step}_02_T1"
LANDSAT = (f"{SCENE}/{SCENE}_{{band}}.TIF", ("SR_B4", "SR_B5", "QA_PIXEL"))
MODIS_BANDS = ("NDVI", "EVI", "pixel_reliability")
PRODUCTS = {
    "landsat": LANDSAT,
    "hls": ("HLS.S30.T33UVP.{day:%Y%j}T10003{step}.v2.0.{band}.tif", ("B04", "B8A", "Fmask")),
    "sentinel": (
        "S2A_MSIL2A_{day:%Y%m%d}T100031_N0500_R122_T33UVP.SAFE/GRANULE/IMG_DATA/R20m/"
        "T33UVP_{day:%Y%m%d}T100031_{band}_20m.jp2",
        ("B04", "B8A", "SCL"),
    ),
    "modis": ("MOD13Q1.A{day:%Y%j}.h18v04.061.202130{step}123456.250m_16_days_{band}.tif", MODIS_BANDS),
    "appeears": ("MOD13Q1.061__250m_16_days_{band}_doy{day:%Y%j}000000_aid0001.tif", MODIS_BANDS),
    "dated folders": ("S2B_33UVP_{day:%Y%m%d}_0_L2A/{band}.tif", ("red", "nir", "scl")),
    "band folders": ("{band}/{day}.tif", ("red", "nir", "qa")),
    "band first": ("farm_{band}_{day:%Y_%j}_{step}_clip.tif", ("red", "nir", "cloud_mask")),
}
CLOUD_BIT = ("--quality", "QA_PIXEL", "--bad-bits", 3)


@pytest.mark.parametrize(("name", "bands"), PRODUCTS.values(), ids=PRODUCTS)
def test_the_output_mirrors_a_product_s_files_with_the_cloud_filled(tmp_path, name, bands):
    source = write_scenes(tmp_path / "in", name, bands, nodata=None if name.endswith("jp2") else 0)
    out = fill(source, "--quality", bands[2], "--bad-bits", 3, *LINEAR, output="out")
    name = name.replace(".jp2", ".tif")
    assert files_in(out) == [file.replace(".jp2", ".tif") for file in files_in(source)]
    red, nir, quality = (read_raster(out / name.format(day=DAYS[CLOUDY], band=band, step=CLOUDY))[0] for band in bands)
    np.testing.assert_array_equal([red, nir], [truth(500, CLOUDY), truth(3000, CLOUDY)])
    assert (quality.dtype, quality.min()) == (np.uint8, 8)
    series = load_file(source, quality=bands[2], bad_bits=3)
    assert sorted(series.channels) == sorted(bands[:2])
    assert series.dates.astype("datetime64[D]").tolist() == DAYS


def test_metadata_files_beside_the_scenes_are_no_input(tmp_path):
    source = write_scenes(tmp_path / "in", f"{SCENE}_{{band}}.TIF", LANDSAT[1])
    (source / "LC08_MTL.txt").write_text("GROUP = LANDSAT_METADATA_FILE")
    assert load_file(source, quality="none").channels == ("SR_B4", "SR_B5")


@pytest.mark.parametrize("output", ["cube.nc", "cube.zarr", "cube"])
def test_a_landsat_folder_becomes_a_ten_day_cube(tmp_path, output):
    out = fill(write_scenes(tmp_path / "in", *LANDSAT), *CLOUD_BIT, *LINEAR, "--every", "10D", "--flag", output=output)
    expected = truth(3000, 0) + 25
    if out.suffix:
        cube = xr.load_dataset(out, decode_coords="all")
        np.testing.assert_array_equal(cube["SR_B5"].sel(time="2021-04-10"), expected)
        assert (cube.rio.crs, cube.rio.transform().c, cube.sizes["time"]) == ("EPSG:32633", 5e5, 9)
    else:
        np.testing.assert_array_equal(read_raster(out / "2021-04-10_SR_B5.tif")[0], expected)
        assert read_raster(out / "filled" / "2021-04-10_SR_B5.tif").all()


def write_shifted(folder, nodata):
    corners = [(step % 2, step % 3 - 1) for step in range(len(DAYS))]
    for step, (day, corner) in enumerate(zip(DAYS, corners, strict=True)):
        cells = truth(500, step, (4, 5), corner) * (step != CLOUDY)
        write_raster(folder / f"ndvi_{day}.tif", cells, nodata, corner)
    return folder, corners


def test_scenes_with_different_extents_are_aligned_and_keep_their_own(tmp_path):
    source, corners = write_shifted(tmp_path / "in", nodata=0)
    name = f"ndvi_{DAYS[CLOUDY]}.tif"
    with rasterio.open(fill(source, *LINEAR, output="out") / name) as result, rasterio.open(source / name) as scene:
        assert (result.transform, result.shape) == (scene.transform, scene.shape)
        np.testing.assert_array_equal(result.read(1)[1:, :4], truth(500, CLOUDY, (4, 5), corners[CLOUDY])[1:, :4])
    cube = xr.load_dataset(fill(source, *LINEAR, output="out.nc"))
    assert (cube["band1"].shape, cube["x"].values[0]) == ((6, 5, 7), 5e5 - 15)
    np.testing.assert_array_equal(cube["band1"][:, 1, 2], 601 + 10 * np.arange(6))


def test_what_no_scene_covers_needs_a_nodata_value(tmp_path, capsys):
    source, _ = write_shifted(tmp_path / "in", nodata=None)
    assert "--missing 0" in refused(capsys, "fill", source, tmp_path / "out")
    assert xr.load_dataset(fill(source, "--missing", 0, *LINEAR, output="out.nc"))["band1"].min() > 400


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pixel": 20}, "20 by 20 and 30 by 30"),
        ({"corner": (0.5, 0)}, "part of a pixel"),
        ({"crs": "EPSG:32634"}, "EPSG:32634"),
    ],
)
def test_different_grids_name_the_remedy(tmp_path, capsys, change, reason):
    source = write_scenes(tmp_path / "in", "{day}_{band}.tif")
    write_raster(source / f"{DAYS[3]}_B08.tif", truth(3000, 3), 0, **change)
    message = refused(capsys, "fill", source, tmp_path / "out")
    assert reason in message
    assert "gdalwarp" in message


def test_a_scene_without_its_quality_file_is_refused(tmp_path, capsys):
    source = write_scenes(tmp_path / "in", *LANDSAT)
    next(source.rglob("*20210402*QA_PIXEL.TIF")).unlink()
    assert "No QA_PIXEL file covers" in refused(capsys, "fill", source, tmp_path / "out", *CLOUD_BIT)


def test_satellites_that_number_their_bands_differently_are_not_mixed(tmp_path, capsys):
    source = write_scenes(tmp_path / "in", *LANDSAT)
    write_scenes(source, LANDSAT[0].replace("LC08", "LE07"), LANDSAT[1])
    assert "number their bands unlike" in refused(capsys, "fill", source, tmp_path / "out")
    assert load_file(source / "LE07*", quality="none").values.shape == (12, 6, 2)


@pytest.mark.parametrize(
    ("labels", "channels"),
    [
        (["red", "nir"] * 3, ("nir", "red")),
        (["S2A", "S2B"] * 3, ("band1",)),
        (["draft"] * 3 + ["final"] * 3, ("band1",)),
        (["0f2b", "1a3c", "9e1d", "22ff", "7c7c", "e0e1"], ("band1",)),
    ],
)
def test_names_tell_series_apart_even_if_their_dates_never_coincide(tmp_path, labels, channels):
    for step, (day, label) in enumerate(zip(DAYS, labels, strict=True)):
        write_raster(tmp_path / f"{label}_{day}.tif", truth(500, step), 0)
    assert load_file(tmp_path).channels == channels
    assert load_file(tmp_path, id="none").channels == ("band1",)


def test_tiles_of_one_date_are_one_image(tmp_path):
    for step, day in enumerate(DAYS):
        for tile, corner in (("T33UVP", (0, 0)), ("T33UWP", (0, 3))):
            write_raster(tmp_path / f"{tile}_{day}.tif", truth(500, step, corner=corner), 0, corner)
    series = load_file(tmp_path)
    np.testing.assert_array_equal(series.values[:, 1, 0], truth(500, 1, (3, 7)).ravel())


def stackstac():
    cells = np.array([[truth(500, step), truth(3000, step), np.full((3, 4), 4)] for step in range(6)], float)
    cells[CLOUDY] = np.array([6000, 6000, 9])[:, None, None]
    coords = {
        "time": np.array(DAYS, "datetime64[ns]"),
        "band": ["B04", "B08", "SCL"],
        "y": 5e6 - 30 * np.arange(3),
        "x": 5e5 + 30 * np.arange(4),
        "common_name": ("band", np.array(["red", "nir", None], object)),
        "id": ("time", [f"S2_{day}" for day in DAYS]),
        "epsg": 32633,
    }
    attrs = {"crs": "epsg:32633", "transform": (30, 0, 5e5, 0, -30, 5e6)}
    return xr.DataArray(cells, coords, ("time", "band", "y", "x"), name="stack", attrs=attrs)


def without_the_cloud(data):
    expected = data.copy(deep=True)
    expected[CLOUDY, :2] = [truth(500, CLOUDY), truth(3000, CLOUDY)]
    return expected


@pytest.mark.parametrize("lazy", [False, True])
def test_a_band_dimension_holds_the_channels_in_python(lazy):
    data = stackstac().chunk(time=1, band=1) if lazy else stackstac()
    result = hpfilter_train.fill(data, quality="SCL", clear=4, order=2, alpha=1)
    assert (result.chunks is not None) == lazy
    xr.testing.assert_identical(result.compute().round(6), without_the_cloud(stackstac()))


def test_a_band_dimension_holds_the_channels_in_a_file(tmp_path):
    data = stackstac().drop_vars("common_name")
    data.to_netcdf(source := tmp_path / "in.nc")
    flags = ("--quality", "SCL", "--clear", 4, *LINEAR, "--flag")
    result = xr.load_dataset(fill(source, *flags, output="out.zarr"))
    xr.testing.assert_allclose(result["stack"], without_the_cloud(data))
    assert result["stack_filled"].sum(["time", "y", "x"]).values.tolist() == [12, 12, 0]
    on_grid = xr.load_dataset(fill(source, *flags, "--every", "8D", output="grid.nc"))
    assert on_grid["band"].values.tolist() == ["B04", "B08"]
    with rasterio.open(fill(source, *flags, output="out") / "2021-04-02.tif") as file:
        assert (file.descriptions, file.crs, file.transform.c) == (("B04", "B08"), "EPSG:32633", 5e5)
    assert load_file(source, quality="none", missing="none").channels == ("B04", "B08")
    assert load_file(source, channels="stack", missing="none").values.shape == (36, 6, 1)
