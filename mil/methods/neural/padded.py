"""Calls a PyTorch module on padded bags, and validates its output."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mil.bags import Bags, to_dense
from mil.exceptions import InputError
from mil.methods.neural.optimizers import OptimizerSettings
from mil.methods.neural.runtime import seed_everything
from mil.methods.neural.trainer import NetworkOutput, TrainableNetwork

_KEYS = frozenset(field.name for field in fields(NetworkOutput))


class PaddedModule:
    """A module with the interface that `NeuralMIL` documents, on its device."""

    def __init__(self, factory: Callable[..., Any], n_features: int, n_outputs: int, device: str) -> None:
        module = _build_module(factory, n_features, n_outputs)
        self.module = module.to(device)
        self._name = type(module).__name__
        self._n_outputs = n_outputs
        self._device = device
        self._arguments = inspect.signature(module.forward).parameters
        if len(self._arguments) < 2 and not any(p.kind is p.VAR_POSITIONAL for p in self._arguments.values()):
            raise InputError(f"{self._name}.forward must take X and mask, which is False where a bag is padded.")

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        try:
            self.module.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
        except RuntimeError as error:
            raise InputError(f"{self._name} has changed since this model was fitted. {error}") from error

    def __call__(
        self, instances: Sequence[np.ndarray], coords: Sequence[np.ndarray] | None, y: Any = None
    ) -> NetworkOutput:
        X, mask = self._pad(instances)
        arguments: dict[str, Tensor | None] = {}
        if "coords" in self._arguments and coords is not None:
            arguments["coords"] = self._pad(coords)[0]
        elif "coords" in self._arguments and self._arguments["coords"].default is inspect.Parameter.empty:
            raise InputError(f"{self._name} needs coords, and these bags have no coordinates.")
        if "y" in self._arguments:
            arguments["y"] = None if y is None else torch.as_tensor(y, device=self._device)
        return self._check_output(self.module(X, mask, **arguments), mask)

    @torch.no_grad()
    def predict(self, bags: Bags) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the logits, and the instance scores if the module has any. Both have one column per output.

        Each bag is a separate batch, so that its result does not depend on the other bags.
        """
        self.module.eval()
        logits = []
        scores = []
        for index, bag in enumerate(bags):
            seed_everything(0, self._device)
            output = self([to_dense(bag)], None if bags.coords is None else [bags.coords[index]])
            logits.append(output.logits[0].float().cpu().numpy().copy())
            if output.instance_scores is not None:
                by_output = output.instance_scores.reshape(bag.shape[0], -1).expand(-1, self._n_outputs)
                scores.append(by_output.float().cpu().numpy().copy())
        return np.array(logits, np.float64), np.concatenate(scores, dtype=np.float64) if scores else None

    def _pad(self, arrays: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        longest = max(map(len, arrays))
        values = np.empty((len(arrays), longest, arrays[0].shape[1]), np.float32)
        mask = np.zeros((len(arrays), longest), bool)
        for row, array in enumerate(arrays):
            values[row, : len(array)] = array
            values[row, len(array) :] = 0
            mask[row, : len(array)] = True
        return torch.as_tensor(values, device=self._device), torch.as_tensor(mask, device=self._device)

    def _check_output(self, result: Any, mask: Tensor) -> NetworkOutput:
        if isinstance(result, Tensor):
            output = NetworkOutput(result)
        elif isinstance(result, Mapping) and "logits" in result:
            output = NetworkOutput(**{key: value for key, value in result.items() if key in _KEYS})
        else:
            raise InputError(
                f"{self._name}.forward must return the logits, or a dict with the key logits; got {result!r:.120}."
            )
        bag_count, instance_count = mask.shape
        n_outputs = self._n_outputs
        if n_outputs == 1 and getattr(output.logits, "shape", None) == (bag_count,):
            output.logits = output.logits[:, None]
        self._check_shape("logits", output.logits, "(bags, outputs)", (bag_count, n_outputs))
        if output.instance_scores is not None:
            shapes = [
                (bag_count, instance_count),
                (bag_count, instance_count, n_outputs),
                (bag_count, instance_count, 1),
            ]
            self._check_shape("instance_scores", output.instance_scores, "(bags, instances)", *shapes)
        if output.auxiliary_logits is not None:
            shape = (bag_count, *output.auxiliary_logits.shape[1:2], n_outputs)
            self._check_shape("auxiliary_logits", output.auxiliary_logits, "(bags, parts, outputs)", shape)
        if output.loss is not None:
            output.loss = torch.as_tensor(output.loss, device=self._device)
            self._check_shape("loss", output.loss, "one number, or one per bag", (bag_count,), (), (1,))
        return output

    def _check_shape(self, key: str, value: Any, description: str, *shapes: tuple[int, ...]) -> None:
        if not isinstance(value, Tensor) or value.shape not in shapes:
            actual = f"the shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise InputError(
                f"{self._name} must return its {key} as a tensor of {description}, here {shapes[0]}; got {actual}. "
                "Two classes have one output, and more have one each."
            )


class PaddedNetwork(TrainableNetwork):
    """A module with the training bags, which it reads one batch at a time."""

    def __init__(
        self, padded: PaddedModule, bags: Bags, y: np.ndarray, max_instances: int | None, settings: OptimizerSettings
    ) -> None:
        self.module = padded.module
        self._padded = padded
        self._bags = bags
        self._coords = bags.coords
        self._y = y
        self._max_instances = max_instances
        self._settings = settings

    def forward(self, indices: np.ndarray, rng: np.random.Generator) -> NetworkOutput:
        training = self.module.training
        instances = []
        coords = []
        for index in indices.tolist():
            size = self._bags.sizes[index]
            rows: slice | np.ndarray = slice(None)
            if training and self._max_instances is not None and size > self._max_instances:
                rows = np.sort(rng.choice(size, self._max_instances, replace=False))
                instances.append(to_dense(self._bags.instances(index, rows)))
            else:
                instances.append(to_dense(self._bags[index]))
            if self._coords is not None:
                coords.append(self._coords[index][rows])
        return self._padded(instances, coords or None, self._y[indices] if training else None)

    def create_optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        return self._settings.create_optimizer(self.module, learning_rate)


def _build_module(factory: Callable[..., Any], n_features: int, n_outputs: int) -> nn.Module:
    name = getattr(getattr(factory, "func", factory), "__name__", repr(factory))
    try:
        inspect.signature(factory).bind(n_features, n_outputs)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"module is built as {name}(n_features, n_outputs, **module_options), which does not match its signature: "
            f"{error.__cause__ or error}."
        ) from error
    module = factory(n_features, n_outputs)
    if not isinstance(module, nn.Module) or not any(weight.requires_grad for weight in module.parameters()):
        raise InputError(f"module must build a torch.nn.Module with weights to train; {name} returned {module!r:.120}.")
    return module
