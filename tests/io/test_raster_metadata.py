"""A GeoTIFF output keeps what its input says about itself, or names what it cannot keep."""

import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, Resampling

from tests.helpers import fill, refused
from tests.io.rasters import CLOUDY, DAYS, LINEAR, dated, read_raster, stack, truth, write_raster, write_stack


def image_cube(attrs, **others):
    coords = {"time": np.array(DAYS, "datetime64[ns]"), "y": [45.0, 15.0, -15.0], "x": [15.0, 45.0, 75.0, 105.0]}
    return xr.Dataset({"v": (("time", "y", "x"), stack().astype(np.int16), attrs), **others}, coords)


def test_a_missing_value_becomes_nodata_and_attributes_become_tags(tmp_path, capsys):
    attrs = {"missing_value": np.int16(0), "units": "K", "long_name": "heat", "valid_range": np.int16([1, 900])}
    image_cube(attrs, height=(("y", "x"), np.ones((3, 4)))).assign_attrs(title="farm", comment="").to_netcdf(
        tmp_path / "in.nc"
    )
    with rasterio.open(fill(tmp_path / "in.nc", *LINEAR, "--max-gap", "1D", output="out.tif")) as file:
        assert (file.nodata, file.units[0], file.tags()["title"]) == (0, "K", "farm")
        assert file.tags(1) == {"long_name": "heat", "valid_min": "1", "valid_max": "900"}
        assert file.read(CLOUDY + 1, masked=True).mask.all()
        assert file.transform == rasterio.Affine(30, 0, 0, 0, -30, 60)
        assert "alpha 1" in file.tags()["hpfilter_method"]
    assert "does not keep height" in capsys.readouterr().err


UTM = {key: value for key, value in pyproj.CRS(32633).to_cf().items() if key != "crs_wkt"}


@pytest.mark.parametrize(
    ("attrs", "mapping"),
    [
        ({"grid_mapping": "projection"}, UTM),
        ({"grid_mapping": "projection"}, {"epsg_code": "EPSG:32633"}),
        ({"grid_mapping": "projection"}, {"spatial_ref": pyproj.CRS(32633).to_wkt()}),
        ({"crs": "+proj=utm +zone=33 +datum=WGS84"}, {}),
    ],
)
def test_a_coordinate_system_is_kept_however_it_is_given(tmp_path, attrs, mapping):
    image_cube(attrs | {"_FillValue": 0}, projection=((), 0, mapping)).to_netcdf(tmp_path / "in.nc")
    with rasterio.open(fill(tmp_path / "in.nc", *LINEAR, output="out.tif")) as file:
        assert file.crs.to_epsg() == 32633


def test_control_points_are_kept_through_netcdf_too(tmp_path):
    points = [GroundControlPoint(row, column, 15 + column, 45 - row) for row, column in ((0, 0), (0, 4), (3, 0))]
    source = write_stack(tmp_path / "in.tif", gcps=points, crs="EPSG:4326", transform=None)
    for start in (source, fill(source, *LINEAR, output="between.nc")):
        with rasterio.open(fill(start, *LINEAR, output="out.tif")) as file:
            kept, crs = file.gcps
        assert [(one.row, one.col, one.x, one.y) for one in kept] == [(0, 0, 15, 45), (0, 4, 19, 45), (3, 0, 15, 42)]
        assert crs == "EPSG:4326"


@pytest.mark.parametrize("driver", ["COG", "GTiff"])
def test_the_layout_is_kept_and_overviews_show_the_fill(tmp_path, driver):
    def describe(file):
        dated(file)
        file.update_tags(AREA_OR_POINT="Point")
        file.update_tags(ns="IMAGERY", CLOUDCOVER="7")
        if driver == "GTiff":
            file.build_overviews([2, 4], Resampling.average)

    layout = (
        {"blocksize": 128, "copy_src_mdd": "yes"}
        if driver == "COG"
        else {"tiled": True, "blockxsize": 32, "blockysize": 16}
    )
    source = write_stack(
        tmp_path / "in.tif", (8, 300), driver=driver, describe=describe, compress="deflate", predictor=2, **layout
    )
    out = fill(source, *LINEAR, output="out.tif")
    with rasterio.open(source) as before, rasterio.open(out) as after:
        assert after.profile == before.profile
        assert after.overviews(1) == before.overviews(1) == [2, 4]
        for group in ("IMAGE_STRUCTURE", "IMAGERY"):
            assert after.tags(ns=group).items() <= before.tags(ns=group).items()
        assert after.tags(ns="IMAGE_STRUCTURE").get("LAYOUT") == ("COG" if driver == "COG" else None)
        assert (after.tags(ns="IMAGERY"), after.tags()["AREA_OR_POINT"]) == ({"CLOUDCOVER": "7"}, "Point")
    with rasterio.open(out, overview_level=1) as overview:
        assert overview.read(CLOUDY + 1).min() > 500


@pytest.mark.parametrize("photometric", ["minisblack", "rgb"])
def test_a_fourth_band_of_bytes_does_not_become_transparency(tmp_path, photometric):
    for day in DAYS:
        write_raster(tmp_path / "in" / f"{day}.tif", np.full((4, 3, 4), 9, np.uint8), photometric=photometric)
    name = f"{DAYS[0]}.tif"
    out = fill(tmp_path / "in", *LINEAR, "--flag", output="out")
    with rasterio.open(tmp_path / "in" / name) as before, rasterio.open(out / name) as after:
        assert after.colorinterp == before.colorinterp
    with rasterio.open(out / "filled" / name) as flags:
        assert ColorInterp.alpha not in flags.colorinterp


def test_dates_before_1678_stay_in_their_century(tmp_path):
    source = write_stack(tmp_path / "in.tif")
    out = fill(source, "--dates", ",".join(f"165{year}-01-01" for year in range(6)), *LINEAR, output="out.nc")
    assert xr.load_dataset(out, decode_times=False)["time"].attrs["units"].startswith("days since 1650-01-01")
    with rasterio.open(fill(out, *LINEAR, output="back.tif")) as file:
        assert file.descriptions[-1] == "1655-01-01"


def test_a_valid_range_in_the_tags_is_honoured(tmp_path):
    def describe(file):
        dated(file)
        file.update_tags(valid_range="1, 1000")

    source = write_raster(tmp_path / "in.tif", np.where(stack() == 0, 2500, stack()), describe=describe)
    np.testing.assert_array_equal(read_raster(fill(source, *LINEAR, output="out.tif"))[CLOUDY], truth(500, CLOUDY))


def test_a_quality_file_beside_a_stack_must_lie_on_its_grid(tmp_path, capsys):
    source = write_stack(tmp_path / "in.tif", nodata=None)
    flags = ("--quality", write_raster(tmp_path / "qa.tif", (stack() == 0).astype(np.uint8)), "--clear", 0)
    np.testing.assert_array_equal(read_raster(fill(source, *flags, *LINEAR, output="a.tif"))[2], truth(500, 2))
    write_raster(tmp_path / "qa.tif", (stack() == 0).astype(np.uint8), corner=(1, 0))
    assert "differ in their extent" in refused(capsys, "fill", source, tmp_path / "b.tif", *flags)


def test_tags_become_attributes_whatever_their_names(tmp_path):
    def describe(file):
        dated(file)
        file.update_tags(**{"a/b": "1", "coordinates": "lon lat", "_NCProperties": "old"})

    source = write_stack(tmp_path / "in.tif", describe=describe)
    assert xr.load_dataset(fill(source, *LINEAR, output="out.nc")).attrs["a_b"] == "1"


def test_a_file_that_is_cut_short_is_named(tmp_path, capsys):
    for day in DAYS:
        scene = write_raster(tmp_path / "in" / f"{day}.tif", truth(500, 0))
    scene.write_bytes(scene.read_bytes()[:-9])
    assert f"Cannot read {scene}" in refused(capsys, "fill", tmp_path / "in", tmp_path / "out")
