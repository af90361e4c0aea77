"""Methods that hold an estimator object instead of an import path."""

from dataclasses import dataclass, fields
from inspect import signature
from typing import Any

from sklearn.base import clone

from mil.evaluation.execution.source_hashing import hash_object
from mil.evaluation.protocol import Method
from mil.exceptions import InputError
from mil.methods.base.pipeline import to_bag_pipeline


@dataclass(frozen=True)
class InstantiatedMethod(Method):
    """A method with its estimator object. A worker could not import a class from a script or a notebook."""

    estimator: Any = None

    @classmethod
    def from_method(cls, method: Method) -> InstantiatedMethod:
        settings = {field.name: getattr(method, field.name) for field in fields(method)}
        method_type = type(method) if isinstance(method, InstantiatedMethod) else cls
        return method_type(**settings | {"estimator": method.build()})

    def _create_estimator(self) -> Any:
        return clone(self.estimator)


class EstimatorMethod(InstantiatedMethod):
    """A user's estimator object. It has no grid: a list parameter is one value."""

    @classmethod
    def from_estimator(cls, name: str, estimator: Any) -> EstimatorMethod:
        if isinstance(estimator, type):
            raise InputError(f"{name}: give an estimator, and not its class: {estimator.__name__}().")
        if not hasattr(estimator, "get_params"):
            raise InputError(
                f"A method is a name, such as 'auto', or a scikit-learn estimator over bags; got {estimator!r:.80}."
            )
        module = "mil" if _is_builtin(estimator) else type(estimator).__module__
        return cls(name, f"{module}.{type(estimator).__name__}", estimator=to_bag_pipeline(clone(estimator)))

    def config(self) -> dict[str, Any]:
        """Return the non-default parameters. A non-scalar value is represented by its checksum."""
        defaults = {name: parameter.default for name, parameter in signature(type(self.estimator)).parameters.items()}
        config = {"name": self.name, "_target_": self.target}
        for name, value in self.estimator.get_params(deep=False).items():
            if name not in defaults or hash_object(value) != hash_object(defaults[name]):
                is_scalar = isinstance(value, bool | int | float | str | None)
                config[name] = value if is_scalar else f"{type(value).__name__} {hash_object(value)[:12]}"
        return config

    def sources(self) -> list[Any]:
        """List the estimator, and the import path of each network `module` within it."""
        values = [self.estimator, *self.estimator.get_params().values()]
        modules = [getattr(value, "module", None) for value in values if _is_builtin(value)]
        return [self.estimator, *(module for module in modules if isinstance(module, str) and "." in module)]


def _is_builtin(value: Any) -> bool:
    return type(value).__module__.startswith("mil.")
