import io
import json
import pickle
import re
import sys
import zipfile

import numpy as np
import pytest
import sklearn
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import mil
from mil.bags import as_bags
from mil.evaluation import Method
from mil.exceptions import InputError
from mil.persistence.class_registry import COMPONENTS, find_class, find_tag
from mil.utils.files import get_resource_path
from tests.methods.estimators import NAMES
from tests.samples import planted

BAGS, Y, _ = planted(0, 20)
NEW = planted(1, 10)[0]
LABELS = np.array(["007", "=x"])[Y]
CALLS = ("predict", "decision_function", "predict_proba", "instance_scores", "predict_instances")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mil"


@pytest.fixture
def saved(path):
    mil.save_model(make_pipeline(mil.BagScaler(), mil.SVRSVM()).fit(BAGS, Y), path)
    return path


def assert_round_trip(estimator, path, form=np.asarray):
    bags, new = [form(bag) for bag in BAGS], [form(bag) for bag in NEW]
    pipeline = make_pipeline(mil.BagScaler(), estimator).fit(bags, LABELS)
    mil.save_model(pipeline, path)
    model = mil.load_model(path)
    for call in CALLS:
        assert hasattr(model, call) == hasattr(estimator, call)
        if hasattr(model, call):
            expected = getattr(estimator, call)(pipeline[0].transform(as_bags(new)))
            for ours, theirs in zip(getattr(model, call)(new), expected, strict=True):
                np.testing.assert_array_equal(ours, theirs)


def edit_archive(path, edit, compression=zipfile.ZIP_STORED):
    """`edit` changes the parsed index and the other members in place."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members.pop("model.json"))
    edit(index, members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in (members | {"model.json": json.dumps(index)}).items():
            archive.writestr(name, data)


@pytest.mark.parametrize("name", NAMES)
def test_builtin_method_round_trips_as_plain_arrays(name, path):
    with initialize_config_dir(str(get_resource_path("conf")), version_base="1.3"):
        config = OmegaConf.to_container(compose(f"method/{name}").method, resolve=True)
    method = Method.from_config({"name": name} | config)
    assert_round_trip(method.build(), path)
    with zipfile.ZipFile(path) as archive:
        assert {member.rpartition(".")[2] for member in archive.namelist()} == {"json", "npy"}
        assert all(tag.isidentifier() for tag in re.findall(r'"class": "(.*)"', archive.read("model.json").decode()))


def test_sparse_and_external_state_round_trips(path):
    assert_round_trip(mil.SVRSVM(), path, sparse.csr_array)
    assert_round_trip(mil.SVRSVM(solver="nystroem", class_weight={"007": 2}), path)
    assert_round_trip(mil.PooledClassifier(RandomForestClassifier(3)), path)
    assert_round_trip(mil.PooledClassifier(KNeighborsClassifier(3)), path)


def test_values_keep_their_types(path):
    estimator = mil.MaxNorm().fit(BAGS, LABELS.astype(object))
    estimator.notes_ = {(1, "a"): [float("-inf"), np.float32(0.1), None, True, 2**70], 2: {"type": "csr"}}
    mil.save_model(estimator, path)
    model = mil.load_model(path)
    assert repr(model.estimator.notes_) == repr(estimator.notes_)
    assert model.predict(NEW).tolist() == estimator.predict(NEW).tolist()
    assert model.versions["milbench"] == mil.__version__


def test_failed_save_keeps_existing_file(saved):
    before, estimator = saved.read_bytes(), mil.MaxNorm()
    with pytest.raises(InputError, match="not a fitted classifier"):
        mil.save_model(estimator, saved)
    estimator.fit(BAGS, Y).hook_ = lambda: None
    with pytest.raises(InputError, match="cannot be saved"):
        mil.save_model(estimator, saved)
    assert [file.read_bytes() for file in saved.parent.iterdir()] == [before]


def test_module_is_imported_only_when_trusted(path, monkeypatch):
    (path.parent / "own_method.py").write_text(
        "import mil\nclass Helper: pass\nclass Own(mil.SVRSVM):\n"
        "    def _fit(self, data):\n        super()._fit(data)\n        self.helper_ = Helper()\n"
    )
    monkeypatch.syspath_prepend(path.parent)
    estimator = __import__("own_method").Own().fit(BAGS, Y)
    mil.save_model(estimator, path)
    assert type(mil.load_model(path, trusted=[type(estimator)]).estimator) is type(estimator)
    del sys.modules["own_method"]
    for trusted in ([], ["own_method.Own"]):
        with pytest.raises(InputError, match=r"needs own_method\.Helper.*trusted="):
            mil.load_model(path, trusted)
    assert "own_method" not in sys.modules
    model = mil.load_model(path, trusted=["own_method.Own", "own_method.Helper"])
    del sys.modules["own_method"]
    np.testing.assert_array_equal(model.decision_function(NEW), estimator.decision_function(NEW))


@pytest.mark.parametrize(
    "name", ["this.Zen", "mil.cli.SweepFailures", "mil.methods.base.classifier.np", "mil.load_model"]
)
def test_unregistered_class_is_rejected(name, saved):
    edit_archive(saved, lambda index, _: index["estimator"].update({"class": name}))
    with pytest.raises(InputError, match="not a part of any method"):
        mil.load_model(saved)
    assert "this" not in sys.modules


def make_npy_header(descr, shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": descr, "fortran_order": False, "shape": shape})
    return stream.getvalue()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda index, _: index.update(format_version=99), "version 99.*Upgrade"),
        (lambda index, _: index.update(format="other"), "not a milbench model"),
        (lambda index, _: index.update(feature_names=["one"]), "bad feature names"),
        (lambda index, _: index["estimator"]["state"].pop("n_features_in_"), "not fitted.*damaged"),
        (lambda _, members: members.pop("0.npy"), "damaged"),
        (lambda _, members: members.update({"0.npy": make_npy_header("<f8", (10**6, 10**6))}), "claims the shape"),
        (lambda _, members: members.update({"0.npy": make_npy_header("|O", (1,)) + pickle.dumps([1])}), "pickled"),
    ],
)
def test_modified_file_is_rejected(edit, message, saved):
    edit_archive(saved, edit)
    with pytest.raises(InputError, match=message):
        mil.load_model(saved)


def test_compressed_archive_is_rejected(saved):
    edit_archive(saved, lambda _, members: members.update({"0.npy": bytes(10**6)}), zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="claims to hold"):
        mil.load_model(saved)


def test_other_file_types_are_rejected(path):
    with pytest.raises(InputError, match="Cannot read the model file"):
        mil.load_model(path)
    arrays = io.BytesIO()
    np.savez(arrays, X=Y)
    for content in (b"", b"bag,label\n", pickle.dumps(mil.MaxNorm()), arrays.getvalue()):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a milbench model"):
            mil.load_model(path)


def test_damage_is_rejected_or_harmless(saved):
    intact, expected = saved.read_bytes(), mil.load_model(saved).decision_function(NEW)
    for index in np.random.default_rng(0).integers(len(intact), size=100):
        saved.write_bytes(intact[:index])
        with pytest.raises(InputError):
            mil.load_model(saved)
        saved.write_bytes(intact[:index] + bytes([intact[index] ^ 0x55]) + intact[index + 1 :])
        try:
            np.testing.assert_array_equal(mil.load_model(saved).decision_function(NEW), expected)
        except InputError as error:
            assert str(saved) in str(error) and "\n" not in str(error)


def test_save_keeps_user_file(path):
    estimator = mil.MaxNorm().fit(BAGS, Y)
    with zipfile.ZipFile(path, "w") as workbook:
        workbook.writestr("xl/workbook.xml", "labels")
    for content in (path.read_bytes(), b"bag,label\n", b"PK but not a zip archive"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a milbench model file"):
            mil.save_model(estimator, path)
        assert path.read_bytes() == content
    mil.save_model(estimator, path, overwrite=True)
    mil.save_model(estimator, path)
    assert mil.load_model(path).predict(NEW).tolist() == estimator.predict(NEW).tolist()


def test_nested_classes_are_stored_by_tag(path):
    mil.save_model(make_pipeline(mil.InstanceTransformer(PCA(2)), mil.SVRSVM()).fit(BAGS, Y), path)
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(io.BytesIO(archive.read("0.skops"))) as member:
        modules = set(re.findall(r'"__module__": "(mil[\w.]*)"', member.read("schema.json").decode()))
    assert modules == {"milbench"}


@pytest.mark.parametrize(("stored", "modified"), [(b'"KDTree"', b'"BallTree"'), (b'"_fit_method"', b'"_old_method"')])
def test_incompatible_external_object_reports_both_versions(stored, modified, path):
    mil.save_model(mil.PooledClassifier(KNeighborsClassifier(3, algorithm="kd_tree")).fit(BAGS, Y), path)

    def simulate_other_version(index, members):
        index["versions"]["scikit-learn"] = "0.24.2"
        name, output = index["estimator"]["state"]["estimator_"]["file"], io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(members[name])) as source, zipfile.ZipFile(output, "w") as copy:
            for member in source.namelist():
                copy.writestr(member, source.read(member).replace(stored, modified))
        members[name] = output.getvalue()

    edit_archive(path, simulate_other_version)
    with pytest.raises(InputError, match=rf"scikit-learn 0\.24\.2 \(installed: {sklearn.__version__}\)") as raised:
        mil.load_model(path, trusted=["sklearn.neighbors._kd_tree.BallTree"])
    assert "damaged" not in str(raised.value)


def test_registered_classes_exist():
    assert [tag for tag in COMPONENTS if find_tag((cls := find_class(tag)).__module__, cls.__name__) != tag] == []
