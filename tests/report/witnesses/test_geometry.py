"""Positions of exported and drawn patches, for the file layouts of common feature extractors."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import mil
from mil.report.witnesses.maps import make_heat_maps
from mil.report.witnesses.qupath import render_geojson
from mil.report.witnesses.scored_bags import ScoredBag

GRID = np.indices((4, 3)).reshape(2, -1).T + np.array([4, 1])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_hdf5(path, coords, features="features", file_attributes=(), **coords_attributes):
    h5py = pytest.importorskip("h5py")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(file_attributes)
        file.create_dataset("coords", data=coords).attrs.update(coords_attributes)
        if features:
            file[features] = np.random.default_rng(0).normal(size=(len(coords), 3))


def read_slides(path="slides"):
    return mil.data.read(path, require_labels=False)


def make_slides(*coords, name="s{}"):
    bags = [np.random.default_rng(index).normal(size=(len(points), 3)) for index, points in enumerate(coords)]
    return mil.data.Dataset(bags, None, np.array([name.format(i) for i in range(len(coords))]), coords=list(coords))


def flag_all_instances(data):
    return [
        ScoredBag(index, "tumour", True, -index, "", np.arange(len(coords), dtype=float), np.ones(len(coords)))
        for index, coords in enumerate(data.coords)
    ]


def export_squares(data, **options):
    """Return the top left and bottom right corner of each patch of the first slide."""
    content, *_ = render_geojson(data, flag_all_instances(data)[:1], mil.SlideOptions(**options)).values()
    return np.array([feature["geometry"]["coordinates"][0] for feature in json.loads(content)["features"]])[:, [0, 2]]


def draw_squares(data, **options):
    heat_map, *_ = make_heat_maps(data, flag_all_instances(data), 1, mil.SlideOptions(**options))
    heat_map.draw(figure := Figure())
    return np.array([path.vertices[[0, 2]] for path in figure.axes[0].collections[0].get_paths()])


def assert_squares(squares, corners, size):
    np.testing.assert_allclose(squares, np.stack([corners, corners + size], axis=1), atol=1e-5)


@pytest.mark.parametrize("get_squares", [export_squares, draw_squares])
def test_coordinates_are_top_left_corners_by_default(get_squares):
    assert_squares(get_squares(make_slides(256 * GRID)), 256 * GRID, 256)
    assert_squares(get_squares(make_slides(256 * GRID), patch_anchor="centre"), 256 * GRID - 128, 256)


@pytest.mark.parametrize("get_squares", [export_squares, draw_squares])
def test_slideflow_coordinates_are_centres(get_squares):
    Path("slides").mkdir()
    np.save("slides/s.npy", np.random.default_rng(0).normal(size=(len(GRID), 3)))
    np.savez("slides/s.index.npz", 302 * GRID + 151)
    assert_squares(get_squares(read_slides()), 302 * GRID, 302)
    assert_squares(get_squares(read_slides(), patch_anchor="corner"), 302 * GRID + 151, 302)


@pytest.mark.parametrize(
    "attributes",
    [{"unit": "um", "tile_size_um": 112}, {"unit": np.bytes_("um"), "tile_size": 112}, {"tile_size_um": 112}],
)
def test_stamp_microns_require_resolution(attributes):
    write_hdf5("slides/s.h5", 112.0 * GRID, "feats", attributes)
    data = read_slides()
    with pytest.raises(mil.InputError, match=r"in microns\. Set microns_per_pixel"):
        export_squares(data, patch_size=224)
    assert_squares(draw_squares(data), 112 * GRID, 112)
    assert_squares(export_squares(data, microns_per_pixel=0.5), 224 * GRID, 224)
    Path("sizes.csv").write_text("slide,mpp\ns.svs,0.25\n")
    assert_squares(export_squares(data, slide_sizes="sizes.csv"), 448 * GRID, 448)


def test_stamp1_coordinates_require_resolution_or_unit():
    write_hdf5("slides/s.h5", 224 * GRID, "feats")
    with pytest.raises(mil.InputError, match=r"STAMP 1.*coordinate_unit=px.*microns_per_pixel"):
        export_squares(read_slides())
    assert_squares(export_squares(read_slides(), microns_per_pixel=0.5), 512 * GRID, 512)
    assert_squares(export_squares(read_slides(), coordinate_unit="px"), 224 * GRID, 224)


@pytest.mark.parametrize(("features", "step"), [("features", 224), ("feats", 256), ("feats", 448)])
def test_pixel_coordinates_are_not_treated_as_stamp1(features, step):
    write_hdf5("slides/s.h5", step * GRID, features)
    assert_squares(export_squares(read_slides()), step * GRID, step)
    with pytest.raises(mil.InputError, match="are read as pixels"):
        export_squares(read_slides(), microns_per_pixel=0.5)


def test_coordinate_unit_declares_microns():
    squares = export_squares(make_slides(50 * GRID), coordinate_unit="um", microns_per_pixel=0.25)
    assert_squares(squares, 200 * GRID, 200)


@pytest.mark.parametrize("path", ["job", "job/h5_files"])
@pytest.mark.parametrize(
    "attributes",
    [{"patch_size": 512}, {"patch_size": 512, "patch_level": 0}, {"patch_size": 128, "downsample": [4, 4]}],
)
def test_overlapping_clam_patches_take_size_from_patch_file(path, attributes):
    write_hdf5("job/h5_files/s.h5", 256 * GRID)
    write_hdf5("job/patches/s.h5", 256 * GRID, None, **attributes)
    assert_squares(export_squares(read_slides(path)), 256 * GRID, 512)


def test_patch_file_with_other_coordinates_is_ignored():
    write_hdf5("job/features/h5_files/s.h5", 256 * GRID)
    write_hdf5("job/a/patches/s.h5", 1024 * GRID, None, patch_size=1024, patch_level=0)
    assert_squares(export_squares(read_slides("job/features")), 256 * GRID, 256)
    write_hdf5("job/b/patches/s.h5", 256 * GRID, None, patch_size=512, patch_level=0)
    assert_squares(export_squares(read_slides("job/features")), 256 * GRID, 512)


@pytest.mark.parametrize("count", [20, 100, 500, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_sampled_patches_get_grid_step(count, seed):
    cells = np.random.default_rng(seed).choice(200 * 200, count, replace=False)
    coords = 256 * np.column_stack(np.divmod(cells, 200)) + 37
    assert_squares(export_squares(make_slides(coords)), coords, 256)


def test_sampled_grid_indices_are_scaled_by_patch_size():
    indices = np.random.default_rng(0).integers(0, 200, (20, 2))
    assert_squares(export_squares(make_slides(indices), patch_size=256), 256 * indices, 256)


def test_non_standard_attribute_values_are_accepted():
    write_hdf5("slides/s.h5", 256 * GRID, unit="Pixels", patch_size=[512, 512], downsample="none")
    assert_squares(export_squares(read_slides()), 256 * GRID, 512)


def test_contours_with_different_origins_share_grid_step():
    coords = np.vstack([256 * GRID, 256 * GRID + [1100, 77]])
    assert_squares(export_squares(make_slides(coords)), coords, 256)


def test_few_patches_take_step_of_other_slides_if_they_agree():
    assert_squares(export_squares(make_slides(1024 * GRID[:2], 256 * GRID)), 1024 * GRID[:2], 256)
    with pytest.raises(mil.InputError, match="Set patch_size"):
        export_squares(make_slides(256 * GRID[:1], 256 * GRID, 512 * GRID))


def test_irregular_coordinates_require_patch_size():
    coords = np.random.default_rng(0).integers(0, 50_000, (500, 2))
    with pytest.raises(mil.InputError, match="Set patch_size"):
        export_squares(make_slides(coords))
    assert_squares(export_squares(make_slides(coords), patch_size=256), coords, 256)
    np.testing.assert_allclose(draw_squares(make_slides(coords)).mean(axis=1), coords)


@pytest.mark.parametrize("columns", ["bounds_x,bounds_y", "openslide.bounds-x,openslide.bounds-y", "Offset X,Offset Y"])
def test_bounds_offset_is_subtracted_in_geojson_only(columns):
    Path("sizes.csv").write_text(f"slide,width,height,{columns}\ns0.mrxs,9000,9000,1000,200\ns1.svs,9000,9000,,\n")
    data = make_slides(256 * GRID, 256 * GRID)
    assert_squares(export_squares(data, slide_sizes="sizes.csv"), 256 * GRID - [1000, 200], 256)
    assert_squares(export_squares(data.take([1]), slide_sizes="sizes.csv"), 256 * GRID, 256)
    assert_squares(draw_squares(data, slide_sizes="sizes.csv"), 256 * GRID, 256)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("slide,width,height\ns0.mrxs,9000,9000", "bounds_x and bounds_y, from the properties"),
        ("slide,bounds_x,bounds_y\nother,1,1", "has no entry"),
        ("slide,bounds_x\ns0,1", "must be a CSV file"),
        ("slide,width,height\ns0,0,1", "must be a CSV file"),
        ("name,width,height\ns0,1,1", "must be a CSV file"),
    ],
)
def test_incomplete_slide_table_raises(table, message):
    Path("sizes.csv").write_text(table)
    with pytest.raises(mil.InputError, match=message):
        export_squares(make_slides(256 * GRID), slide_sizes="sizes.csv")


def test_single_instance_with_constant_score_is_rendered():
    data = make_slides(np.ones((1, 2)), name="$_{{")
    (heat_map,) = make_heat_maps(data, flag_all_instances(data), 1, mil.SlideOptions())
    assert b"Software\0milbench" in heat_map.png()[:200]
