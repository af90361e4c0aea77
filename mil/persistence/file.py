"""Model files: a zip archive of JSON and arrays that loads without executing code. See docs/files.md."""

import json
import platform
import zipfile
from contextlib import suppress
from dataclasses import asdict, fields, replace
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from typing import Any

import numpy as np

import mil
from mil.bags import as_bags
from mil.data.dataset import Dataset
from mil.evaluation.execution.fold import get_checked_bags
from mil.exceptions import InputError
from mil.persistence.external import ExternalObjectError, Trusted, UntrustedError, check_unpacked_size
from mil.persistence.model import Model
from mil.persistence.serialization import Reader, UnknownClassError, Writer
from mil.persistence.training import TrainingRecord
from mil.preprocessing import Imputer
from mil.utils.files import write_atomically

FORMAT = "milbench model"
FORMAT_VERSION = 4
_INDEX = "model.json"
_FIELDS = [field.name for field in fields(Model) if field.name not in ("versions", "training")]
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "skops")


def save_model(model: Any, path: str | Path, training: Any = None, *, overwrite: bool = False) -> None:
    """Write a model file atomically.

    Parameters
    ----------
    model : Model, estimator or Pipeline
        A fitted estimator, or a model from `mil.fit` or `load_model`.
    path : str or Path
        The output file. An existing milbench model file is replaced.
    training : Dataset, or sequence of 2-D arrays, optional
        The training bags, whose checksums are stored so that `task=predict` excludes them from its metrics. A model
        from `mil.fit` already has them.
    overwrite : bool, default=False
        Whether to replace an existing file that is not a milbench model.

    Raises
    ------
    InputError
        If the model is not fitted or cannot be serialized, or `path` cannot be written or holds another file.

    Examples
    --------
    >>> import mil
    >>> data = mil.data.load("synthetic", n_bags=20)
    >>> fitted = mil.MaxNorm().fit(data.bags, data.y)
    >>> mil.save_model(fitted, "model.mil")
    >>> model = mil.load_model("model.mil")
    >>> model.predict(data.bags).tolist() == fitted.predict(data.bags).tolist()
    True
    """
    path = Path(path).expanduser()
    check_model_path(path, overwrite)
    model = model if isinstance(model, Model) else Model.of(model)
    if training is not None:
        model = replace(model, training=_make_training_record(training, model))
    try:
        with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
            writer = Writer(archive)
            encoded = {name: writer.encode(getattr(model, name)) for name in _FIELDS}
            index = {
                "format": FORMAT,
                "format_version": FORMAT_VERSION,
                "versions": _get_versions(writer.external_packages),
                "training": None if model.training is None else asdict(model.training),
            }
            archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index | encoded, indent=1, allow_nan=False))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def load_model(path: str | Path, trusted: Trusted = ()) -> Model:
    """Read a model file without executing untrusted code.

    Parameters
    ----------
    path : str or Path
        A file from `save_model` or `task=fit`.
    trusted : sequence of type or str, default=()
        Classes from outside milbench and scikit-learn that the file may use, such as your own method. A class also
        trusts the other classes of its module; a name, `"module.Class"`, trusts only that class.

    Returns
    -------
    Model
        It takes unscaled bags, and predicts the training data's labels.

    Raises
    ------
    InputError
        If the file is missing, damaged or of a newer format, needs an untrusted class, or holds an external object
        that the installed libraries cannot load.
    """
    path = Path(path).expanduser()
    trusted = [trusted] if isinstance(trusted, str | type) else trusted
    if not isinstance(trusted, list | tuple | set) or not all(isinstance(t, str | type) for t in trusted):
        raise InputError(f"trusted must be a list of classes or of their qualified names; got {trusted!r}.")
    try:
        index = _read_index(path)
        if index is None:
            raise InputError(f"{path} is not a milbench model file. Create one with task=fit or mil.save_model.")
        if index["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {index['format_version']}, and milbench {mil.__version__} reads "
                f"up to {FORMAT_VERSION}. Upgrade milbench, or fit the model again."
            )
        return _decode_model(path, index, trusted)
    except UntrustedError as error:
        raise UntrustedError(
            f"{path} needs {', '.join(error.names)}, which would be imported and run. "
            f"If you trust that code, pass trusted={error.names}.",
            error.names,
        ) from None
    except UnknownClassError as error:
        raise InputError(
            f"{path} needs {error}, which is not a part of any method of milbench {mil.__version__}. "
            "If a later milbench wrote the file, upgrade."
        ) from None
    except InputError:
        raise
    except Exception as error:  # zipfile, json and NumPy raise many exception types on damaged input
        raise InputError(
            f"{path} cannot be loaded ({_summarize_error(error)}). It may be damaged: copy or fit it again."
        ) from error


def check_model_path(path: Path, overwrite: bool = False) -> None:
    """Raise InputError if saving to `path` would replace a file that is not a milbench model."""
    if overwrite or not path.is_file():
        return
    with suppress(Exception):
        if _read_index(path) is not None:
            return
    raise InputError(
        f"Refusing to replace {path}: it is not a milbench model file. Choose another path, or set overwrite=True."
    )


def _read_index(path: Path) -> dict[str, Any] | None:
    """Return the parsed model.json, or None if `path` is not a model file."""
    try:
        with path.open("rb") as stream:
            if stream.read(2) != b"PK":
                return None
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror or error}.") from error
    with zipfile.ZipFile(path) as archive:
        if _INDEX not in archive.namelist():
            return None
        check_unpacked_size(archive, path.stat().st_size)
        index = json.loads(archive.read(_INDEX))
    return index if isinstance(index, dict) and index.get("format") == FORMAT else None


def _decode_model(path: Path, index: dict[str, Any], trusted: Trusted) -> Model:
    reader_class = Reader
    if index["format_version"] < FORMAT_VERSION:
        from mil.migrations.models import LegacyReader  # imports much of scikit-learn

        reader_class = LegacyReader
    training = TrainingRecord(**index["training"]) if index.get("training") else None
    try:
        with zipfile.ZipFile(path) as archive:
            values = reader_class(archive, trusted).decode_fields(index, _FIELDS)
            has_external_objects = any(name.endswith(".skops") for name in archive.namelist())
        model = Model(**values, versions=index["versions"], training=training)
        _check_consistency(model)
        _check_prediction(model, has_external_objects)
    except ExternalObjectError as error:
        raise InputError(
            f"{path} holds an object from outside milbench that cannot be loaded "
            f"({_summarize_error(error.__cause__ or error)}). {_compare_versions(index['versions'])}"
        ) from error
    return model


def _make_training_record(training: Any, model: Model) -> TrainingRecord:
    if isinstance(training, Dataset):
        return TrainingRecord.of(get_checked_bags(model.aligned(training)), training.groups, training.merged_groups)
    return TrainingRecord.of(as_bags(training, model.n_features_in_, allow_nan=True), None, {})


def _get_versions(external_packages: set[str]) -> dict[str, str]:
    distributions = packages_distributions() if external_packages else {}
    external = sorted(name for package in external_packages - {"mil"} for name in distributions.get(package, ()))
    versions = {name: version(name) for name in (*_LIBRARIES, *external)}
    return {"milbench": mil.__version__, "python": platform.python_version()} | versions


def _compare_versions(stored_versions: dict[str, str]) -> str:
    differences = []
    for name in sorted(stored_versions.keys() - {"milbench", "python"}):
        installed = "none"
        with suppress(PackageNotFoundError):
            installed = version(name)
        if installed != stored_versions[name]:
            differences.append(f"{name} {stored_versions[name]} (installed: {installed})")
    if not differences:
        return "The library versions match, so check that its class is importable and unchanged, or fit it again."
    return f"It was saved with {', '.join(differences)}. Install those versions, or fit the model again."


def _summarize_error(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def _check_consistency(model: Model) -> None:
    names = model.feature_names
    feature_count = model.n_features_in_
    imputer = model.imputer
    class_count = len(getattr(model.predictor, "classes_", model.classes_))
    is_valid = {
        "estimator": all(hasattr(estimator, "predict") for estimator in model.estimators),
        "imputer": imputer is None or (isinstance(imputer, Imputer) and imputer.values.shape == (feature_count,)),
        "scaler": model.scaler is None or len(model.scaler.factor_) == feature_count,
        "labels": model.classes_.shape == (class_count,) and isinstance(model.labels, list),
        "feature names": names is None or (len(names) == feature_count and all(isinstance(n, str) for n in names)),
        "settings": all(isinstance(part, dict) for part in (model.reading, model.method, model.parameters)),
    }
    if invalid := [part for part, valid in is_valid.items() if not valid]:
        raise ValueError(f"bad {invalid[0]}")


def _check_prediction(model: Model, has_external_objects: bool) -> None:
    """Predict one bag of zeros, so that incomplete state fails on loading and not on first use."""
    if not has_external_objects and model.scaler is None:
        return
    try:
        model.predict([np.zeros((2, model.n_features_in_ or 1))])
    except Exception as error:
        if not has_external_objects:
            raise ValueError(error) from error
        # External code may reject this bag, but a missing attribute means that its stored state is outdated.
        if isinstance(error, AttributeError):
            raise ExternalObjectError from error
