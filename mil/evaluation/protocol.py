"""The specification of an evaluation, as plain values that can be stored and sent to a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from mil.evaluation.components import (
    build_component,
    get_defaults,
    iterate_search_lists,
    normalize_component,
    restore_tuple,
    serialize_component,
    walk_components,
)
from mil.exceptions import InputError
from mil.model_selection.parameter_grid import expand_grid

SELECTIONS = ("nested", "best_of_grid")
_ORACLE_MARKER = "best_threshold"  # in the name of every oracle, and of no other method


@dataclass(frozen=True)
class Protocol:
    """Repeated stratified cross-validation, or repeated train/test draws.

    Parameters
    ----------
    repeats : int, default=10
        The number of independent partitions of the bags.
    folds : int or None, default=10
        The number of outer folds per repeat. With None, each repeat is one draw.
    inner_folds : int, default=3
        The number of folds within each training fold, on which candidates and thresholds are selected.
    train_per_class : int, optional
        With `folds=None`: the number of training bags per class. All other bags are test bags.
    seed : int, default=0
        Determines the splits, together with the labels and the groups.
    selection : {"nested", "best_of_grid"}, default="nested"
        Whether a candidate is selected within each training fold, or once on all test folds, which is optimistic.
    scaling : str or list of str, default="standard"
        The `method` of `mil.BagScaler`, which is fitted on each training fold. A list is searched with the grid.
    one_pass : bool, default=True
        Whether a nested fold fits every candidate on the whole training fold, which also yields the best-of-grid
        result. With False, it fits only the selected candidate, which is faster.
    scoring : str, optional
        The selection metric, such as "auc". By default the target's first metric: for classes, "accuracy".
        "balanced_accuracy" and "hamming_loss" also tune the decision thresholds on held-out training bags.
    """

    repeats: int = 10
    folds: int | None = 10
    inner_folds: int = 3
    train_per_class: int | None = None
    seed: int = 0
    selection: str = "nested"
    scaling: str | Sequence[str] = "standard"
    one_pass: bool = True
    scoring: str | None = None

    def __post_init__(self) -> None:
        split_setting = ("cv.train_per_class", 1) if self.folds is None else ("cv.folds", 2)
        for key, minimum in (("cv.repeats", 1), split_setting, ("cv.inner_folds", 2), ("seed", 0)):
            value = getattr(self, key.removeprefix("cv."))
            if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
                raise InputError(f"{key} must be a whole number of at least {minimum}; got {value!r}.")
        if self.folds is not None and self.train_per_class is not None:
            raise InputError("cv.train_per_class requests train/test draws, which also need cv.folds=null.")
        if self.selection not in SELECTIONS:
            raise InputError(f"Unknown selection {self.selection!r}. Valid ones: {', '.join(SELECTIONS)}.")
        if not isinstance(self.scoring, str | None):
            raise InputError(f"scoring must be the name of one metric, such as auc; got {self.scoring!r}.")
        if not isinstance(self.one_pass, bool):
            raise InputError(f"cv.one_pass must be true or false; got {self.one_pass!r}.")
        if self.selection == "best_of_grid" and not self.one_pass:
            raise InputError("cv.one_pass=false needs selection=nested: best_of_grid has to fit every candidate.")
        names = self.scaling if isinstance(self.scaling, list | tuple) else [self.scaling]
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError(f"scaling must be a name, such as standard, or a list of names; got {self.scaling!r}.")
        names = tuple(dict.fromkeys(names))
        object.__setattr__(self, "scaling", names if len(names) > 1 else names[0])

    @property
    def scalings(self) -> list[str]:
        """The candidate scalings, as a list."""
        return [self.scaling] if isinstance(self.scaling, str) else list(self.scaling)


@dataclass(frozen=True)
class Method:
    """An estimator class and its parameters. Each list of values is searched.

    Parameters
    ----------
    name : str
        The method's name in results and tables.
    target : str
        The class's import path, such as "mil.SVRSVM" or "__main__.MyClass".
    parameters : dict, optional
        The class's arguments, as numbers, strings, lists and dicts. A nested dict with a `_target_` is instantiated,
        as are the `steps` of a "sklearn.pipeline.Pipeline".
    oracle : bool, default=False
        Whether to threshold the estimator's instance scores using the test labels.
    about : dict, optional
        The config's `_about_`: display metadata that does not affect results.
    seed : tuple of int, optional
        Determines each `random_state` that is None. A run sets it for every fold.
    """

    name: str
    target: str
    parameters: dict[str, Any] = field(default_factory=dict)
    oracle: bool = False
    about: dict[str, Any] = field(default_factory=dict)
    seed: tuple[int, ...] = field(default=(), kw_only=True)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Method:
        """Create a method from the content of its YAML file: `name`, `_target_` and the parameters.

        The value `_default_` removes a parameter, so that one config file can unset a value of another.
        """
        parameters = {key: value for key, value in config.items() if not _is_default_marker(value)}
        name, target = str(parameters.pop("name")), parameters.pop("_target_", None)
        oracle, about = bool(parameters.pop("oracle", False)), dict(parameters.pop("_about_", {}))
        if not isinstance(target, str):
            raise InputError(f"Method {name} needs a line such as `_target_: my_module.MyClass` in its YAML file.")
        if _ORACLE_MARKER in name and not oracle:
            raise InputError(f"Method {name} is an oracle by its name. For oracle=false, select the underlying method.")
        if oracle and _ORACLE_MARKER not in name:
            name += f"_{_ORACLE_MARKER}"
        return cls(name, target, parameters, oracle, about)

    def config(self) -> dict[str, Any]:
        """Return the method in the form that `from_config` takes, without `_about_`."""
        return {"name": self.name, **serialize_component(self._component)} | ({"oracle": True} if self.oracle else {})

    def targets(self) -> list[str]:
        """List the import path of every class that is instantiated."""
        return [component["_target_"] for _, component in walk_components(self._component)]

    def sources(self) -> list[Any]:
        """List the import paths or objects from which the method's code is hashed."""
        return self.targets()

    def grid(self) -> dict[str, list[Any]]:
        """Return the searched values by parameter, with `__` in nested names.

        The order determines ties and warm starts, so it is canonical: descending by name, which puts `C` last.
        """
        grid = {name: values for name, values in iterate_search_lists(self._component) if len(values) > 1}
        if any(isinstance(value, list) for values in grid.values() for value in values):
            defaults = get_defaults(self._component)
            grid = {name: [restore_tuple(defaults.get(name), value) for value in grid[name]] for name in grid}
        return dict(sorted(grid.items(), reverse=True))

    def points(self) -> list[dict[str, Any]]:
        """List the grid's points, with the last parameter varying fastest. An empty grid has one empty point."""
        return expand_grid(self.grid())

    def flat_lists(self) -> dict[str, list[Any]]:
        """Return the search lists that contain only scalars, by dotted name."""
        lists = {name.replace("__", "."): values for name, values in iterate_search_lists(self._component)}
        return {name: values for name, values in lists.items() if not any(isinstance(v, list | tuple) for v in values)}

    def doubtful_lists(self) -> dict[str, list[Any]]:
        """Return the `flat_lists` of parameters whose default is a list, and which may be meant as one value."""
        defaults = {name.replace("__", "."): value for name, value in get_defaults(self._component).items()}
        lists = self.flat_lists()
        return {name: lists[name] for name in lists if isinstance(defaults.get(name), list | tuple)}

    def seeded(self, *seed: int) -> Self:
        """Return a copy that derives each unset `random_state` from `seed`."""
        return replace(self, seed=seed)

    def build(self) -> Any:
        """Instantiate the estimator at the grid's first point."""
        from mil.model_selection.seeding import set_missing_seeds  # imports scikit-learn

        estimator = self._create_estimator()
        if self.seed:
            set_missing_seeds(estimator, *self.seed)
        return estimator

    def _create_estimator(self) -> Any:
        from mil.methods.base.pipeline import to_bag_pipeline  # imports scikit-learn

        return to_bag_pipeline(build_component(self._component))

    @property
    def _component(self) -> dict[str, Any]:
        return normalize_component({"_target_": self.target, **self.parameters})


def list_candidates(method: Method, protocol: Protocol) -> list[dict[str, Any]]:
    """List every grid point under each scaling in turn. A candidate contains only the searched settings."""
    points = method.points()
    if len(protocol.scalings) == 1:
        return points
    key = "dataset.scaling" if "scaling" in points[0] else "scaling"
    return [{key: scaling} | point for scaling in protocol.scalings for point in points]


def _is_default_marker(value: Any) -> bool:
    return isinstance(value, str) and value == "_default_"
