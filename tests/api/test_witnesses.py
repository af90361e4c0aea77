"""Heat maps and QuPath files, on slides whose tissue, tumours and sizes are known."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import mil
from mil.data import Dataset
from mil.report.build import build_report
from tests.cli.tasks.jobs import run_task

PATCH_SIZE = 512
SLIDE_SIZE = (20480, 12288)
DOWNSAMPLE = 64
CLASSES = np.array(["normal", "ductal", "lobular"])


def make_slide(number):
    """Return the features and coordinates of an off-centre disc of tissue. Its first five patches can be tumour."""
    rng = np.random.default_rng(number)
    grid = np.indices((40, 24)).reshape(2, -1).T
    tissue = grid[np.hypot(*(grid - [12 + number % 5, 9]).T) < 4.2]
    features = rng.normal(size=(len(tissue), 3))
    features[:5, number % 3] += 6 * bool(number % 3)
    return features, PATCH_SIZE * tissue


@pytest.fixture(scope="module")
def data():
    bags, coords = map(list, zip(*map(make_slide, range(18)), strict=True))
    cell_types = [np.where(np.arange(len(bag)) < 5, "=odd", "normal") for bag in bags]
    ids = np.array([f"s{k}" for k in range(18)])
    labels = CLASSES[np.arange(18) % 3]
    return Dataset(bags, labels, ids, positive_label=None, coords=coords, instance_columns={"type": cell_types})


@pytest.fixture(scope="module")
def model(data):
    return mil.fit(data, mil.SVRSVMPlus())


@pytest.fixture(autouse=True)
def thumbnails(tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    Path("thumbs").mkdir()
    step = PATCH_SIZE // DOWNSAMPLE
    for name, coords in zip(data.bag_ids, data.coords, strict=True):
        image = np.full((SLIDE_SIZE[1] // DOWNSAMPLE, SLIDE_SIZE[0] // DOWNSAMPLE, 3), 240, np.uint8)
        for x, y in coords // DOWNSAMPLE:
            image[y : y + step, x : x + step] = (200, 110, 170)
        Image.fromarray(image).save(f"thumbs/{name}.svs.png")


def draw_axes(heat_map):
    figure = Figure()
    heat_map.draw(figure)
    return figure.axes[0]


def get_corners(features):
    return sorted(feature["geometry"]["coordinates"][0][0] for feature in features)


def test_heat_map_shows_selected_class_and_probability(model, data):
    table = model.predictions(data).set_index("bag")
    instances = model.instances(data, label="lobular")
    maps = mil.heat_maps(model, data, label="Lobular")
    assert [heat_map.bag for heat_map in maps] == table["score_lobular"].sort_values(ascending=False).index.tolist()
    for heat_map in (maps[0], maps[-1]):
        axes = draw_axes(heat_map)
        row = table.loc[heat_map.bag]
        suffix = "" if row.predicted == "lobular" else f"; predicted {row.predicted}"
        text = f"lobular, with probability {row.probability_lobular:.3f}{suffix}; true label {row.label}"
        assert axes.get_title() == f"{heat_map.bag}\n{text}"
        assert axes.collections[0].get_array().tolist() == sorted(instances.score[instances.bag == heat_map.bag])
        assert bool(axes.lines) == (not suffix)
    assert maps[0].save("maps").read_bytes() == maps[0]._repr_png_()


def test_heat_map_of_negative_class_shows_complementary_probability(data):
    two = replace(data, labels=np.where(data.labels == "ductal", "tumour", "normal"), positive_label="tumour")
    model = mil.fit(two, mil.SVRSVMPlus())
    (top,) = mil.heat_maps(model, two, label="normal", most=1)
    assert f"normal, with probability {model.predict_proba(two)[:, 0].max():.3f}; true" in draw_axes(top).get_title()


@pytest.mark.parametrize("scale_source", ["downsample", "table", "trident", "clam"])
def test_heat_map_aligns_patches_with_thumbnail(model, data, scale_source):
    slide_data = data.take([1])
    options = {"thumbnail_downsample": DOWNSAMPLE}
    if scale_source == "table":
        Path("sizes.csv").write_text(
            f"\ufeffSlide;Width;Height\r\ns1.svs;{SLIDE_SIZE[0]};{SLIDE_SIZE[1]}\r\n", encoding="utf-8"
        )
        options = {"slide_sizes": "sizes.csv"}
    elif scale_source != "downsample":
        h5py = pytest.importorskip("h5py")
        trident = {"level0_width": SLIDE_SIZE[0], "level0_height": SLIDE_SIZE[1], "patch_size_level0": PATCH_SIZE}
        clam = {"downsampled_level_dim": np.divide(SLIDE_SIZE, 2), "downsample": [2, 2], "patch_size": PATCH_SIZE / 2}
        Path("patches").mkdir()
        with h5py.File("patches/s1_patches.h5", "w") as file:
            file.create_dataset("coords", data=slide_data.coords[0]).attrs.update(
                trident if scale_source == "trident" else clam
            )
        options = {"slide_sizes": "patches"}
    axes = draw_axes(*mil.heat_maps(model, slide_data, slides=mil.SlideOptions("thumbs", **options)))
    assert axes.images[0].get_extent() == [0, SLIDE_SIZE[0], SLIDE_SIZE[1], 0]
    squares = [path.vertices[[0, 2]] for path in axes.collections[0].get_paths()]
    assert sorted(square[0].tolist() for square in squares) == slide_data.coords[0].tolist()
    assert {tuple(square[1] - square[0]) for square in squares} == {(PATCH_SIZE, PATCH_SIZE)}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("missing", "has no image of that name"), ("truncated", "cannot be read"), ("scale", "reach beyond")],
)
def test_unusable_thumbnail_is_omitted_with_warning(model, data, fault, cause):
    if fault == "missing":
        Path("thumbs/s1.svs.png").unlink()
    elif fault == "truncated":
        Path("thumbs/s1.svs.png").write_bytes(Path("thumbs/s1.svs.png").read_bytes()[:100])
    options = mil.SlideOptions("thumbs", thumbnail_downsample=8 if fault == "scale" else DOWNSAMPLE)
    with pytest.warns(mil.DataWarning, match=f"1 of 1 heat maps are drawn without a thumbnail.*{cause}"):
        (heat_map,) = mil.heat_maps(model, data.take([1]), slides=options)
    assert not draw_axes(heat_map).images


def test_thumbnail_without_scale_raises(model, data):
    with pytest.raises(mil.InputError, match="Set thumbnail_downsample, or set slide_sizes"):
        mil.heat_maps(model, data, most=3, slides=mil.SlideOptions("thumbs"))


def test_user_files_are_replaced_only_with_overwrite(model, data):
    Path("out").mkdir()
    for name in ("s2.geojson", "1_s1.png"):
        Path("out", name).write_text("user content")
    (heat_map,) = mil.heat_maps(model, data.take([1]))
    with pytest.raises(mil.InputError, match=r"s2\.geojson"):
        mil.export_witnesses(model, data, "out")
    with pytest.raises(mil.InputError, match=r"1_s1\.png"):
        heat_map.save("out")
    assert [path.read_text() for path in Path("out").iterdir()] == ["user content"] * 2
    paths = mil.export_witnesses(model, data, "out", overwrite=True)
    assert mil.export_witnesses(model, data, "out") == paths
    assert heat_map.save("out", overwrite=True).read_bytes().startswith(b"\x89PNG")


def test_predict_task_writes_predictions_before_placement_error(model, data):
    h5py = pytest.importorskip("h5py")
    Path("slides").mkdir()
    with h5py.File("slides/s1.h5", "w") as file:
        file.update(feats=data.bags[1], coords=data.coords[1] / 2)
        file.attrs.update(unit="um", tile_size_um=PATCH_SIZE / 2)
    mil.save_model(model, "m.mil")
    settings = {"model": "m.mil", "output": "out.csv", "geojson": True, "heatmaps": 0}
    with pytest.raises(mil.InputError, match="microns_per_pixel"):
        run_task("predict", "slides", **settings)
    assert Path("out.csv").exists() and not Path("out_geojson").exists()
    run_task("predict", "slides", microns_per_pixel=0.5, **settings)
    assert (
        get_corners(json.loads(Path("out_geojson/s1.geojson").read_text())["features"]) == data.coords[1][:5].tolist()
    )


def test_export_witnesses_writes_squares(model, data):
    paths = mil.export_witnesses(model, data, "out", label="ductal")
    assert [path.name for path in paths] == [f"{name}.geojson" for name in data.bag_ids]
    assert json.loads(paths[0].read_text())["features"] == []
    collection = json.loads(paths[1].read_text())
    assert collection["type"] == "FeatureCollection"
    assert get_corners(collection["features"]) == data.coords[1][:5].tolist()
    first = collection["features"][0]
    x, y = data.coords[1][0].tolist()
    ring = [[x, y], [x + PATCH_SIZE, y], [x + PATCH_SIZE, y + PATCH_SIZE], [x, y + PATCH_SIZE], [x, y]]
    assert first["geometry"] == {"type": "Polygon", "coordinates": [ring]}
    assert first["properties"] == {
        "objectType": "detection",
        "name": "1",
        "classification": {"name": "ductal", "color": [0, 158, 115]},
        "measurements": {"score": pytest.approx(model.instance_scores(data)[1][0])},
        "metadata": {"type": "=odd"},
    }


def test_slides_of_one_bag_get_separate_files(model, data):
    slide_data = data.take([1])
    slide_data.instance_columns = {"slide": [np.where(np.arange(len(slide_data.bags[0])) < 3, "a/1", "A_1")]}
    first, second = mil.export_witnesses(model, slide_data, "out")
    assert (first.name, second.name) == ("a_1.geojson", "A_1_2.geojson")
    assert [len(json.loads(path.read_text())["features"]) for path in (first, second)] == [3, 2]
    assert [heat_map.slide for heat_map in mil.heat_maps(model, slide_data)] == ["a/1", "A_1"]


def test_grid_indices_require_patch_size(model, data):
    slide_data = replace(data.take([1]), coords=[data.coords[1] // PATCH_SIZE])
    with pytest.raises(mil.InputError, match=r"rows and columns of a grid. Set patch_size"):
        mil.export_witnesses(model, slide_data, "out")
    assert not Path("out").exists()
    (path,) = mil.export_witnesses(model, slide_data, "out", slides=mil.SlideOptions(patch_size=PATCH_SIZE))
    assert get_corners(json.loads(path.read_text())["features"]) == data.coords[1][:5].tolist()


def test_heat_maps_rejects_invalid_input(model, data):
    with pytest.raises(mil.InputError, match="instances have coordinates"):
        mil.heat_maps(model, replace(data, coords=None))
    with pytest.raises(mil.InputError, match="has no class 'ductile'"):
        mil.heat_maps(model, data, label="ductile")
    with pytest.raises(mil.InputError, match="scores whole bags only"):
        mil.heat_maps(mil.fit(data, "bag_size"), data)


def test_predict_task_writes_witnesses_and_removes_only_stale_outputs(model, data):
    Path("slides").mkdir()
    for k in range(3):
        np.savez(f"slides/s{k}.npz", features=data.bags[k], coords=data.coords[k])
    mil.save_model(model, "m.mil")
    settings = {"label": "ductal", "geojson": True, "heatmaps": 1, "thumbnails": "thumbs", "thumbnail_downsample": 64}
    run_task("predict", "slides", model="m.mil", output="out.csv", **settings)
    assert [path.name for path in Path("out_heatmaps").iterdir()] == ["1_s1.png"]
    witnesses = pd.read_csv("out_instances.csv").query("witness == 1")
    features = [f for path in Path("out_geojson").iterdir() for f in json.loads(path.read_text())["features"]]
    assert get_corners(features) == witnesses[["x", "y"]].to_numpy().tolist() == data.coords[1][:5].tolist()

    Path("out_geojson/mine.geojson").write_text("{}")
    run_task("predict", "slides", model="m.mil", output="out.csv", heatmaps=0)
    assert [path.name for path in Path().glob("out_*/*")] == ["mine.geojson"]
    np.savez("bare.npz", X=data.bags[0], bag_sizes=[len(data.bags[0])])
    with pytest.raises(mil.InputError, match="geojson= needs the instances' coordinates"):
        run_task("predict", "bare.npz", model="m.mil", output="out.csv", geojson=True)


def test_report_shows_top_witnesses_and_shortcut(data):
    labels = np.where(data.labels == "normal", "normal", "tumour")
    rows = np.tile(np.arange(18), 3)
    study = replace(data, labels=labels, positive_label="tumour").take(rows)
    study.bags = [bag + 0.01 * k for k, bag in enumerate(study.bags)]
    study.bag_ids = np.array([f"-{k}" for k in range(len(rows))])  # These ids are escaped in CSV files.
    study.bag_columns = {"site": np.where(study.labels == "normal", "north", np.where(rows < 9, "east", "west"))}
    with pytest.warns(mil.ShortcutWarning):
        mil.compare(study, {"mine": mil.SVRSVM()}, repeats=1, folds=2, results_dir="runs", n_jobs=1)
    build_report("runs")
    (top,) = Path("runs/report").glob("top_witnesses_*.csv")
    assert set(pd.read_csv(top)["columns"]) == {"type==odd"}
    assert top.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    (shortcuts,) = Path("runs/report").glob("shortcuts_*.csv")
    assert pd.read_csv(shortcuts)[["column", "auc"]].to_numpy().tolist() == [["site", 1]]


def test_heat_maps_for_multilabel_and_regression(data):
    flags = np.column_stack([data.labels == "ductal", data.labels != "normal"]).astype(float)
    labelled = replace(data, labels=flags, outcome="multilabel", label_names=["ductal", "tumour"])
    model = mil.fit(labelled, "linear_probe")
    table = model.predictions(labelled)
    maps = mil.heat_maps(model, labelled, label="tumour")
    assert maps[0].bag == table.bag[table.score_tumour.idxmax()]
    lowest = table.probability_tumour[table.score_tumour.idxmin()]
    assert draw_axes(maps[-1]).get_title().endswith(f"tumour, with probability {lowest:.3f}; predicted not tumour")

    measured = replace(data, labels=np.arange(18) % 3 + 0.5, outcome="continuous")
    model = mil.fit(measured, "linear_probe")
    (top,) = mil.heat_maps(model, measured, most=1)
    assert draw_axes(top).get_title().endswith(f"predicted {model.predict(measured).max():.4g}; true value 2.5")
