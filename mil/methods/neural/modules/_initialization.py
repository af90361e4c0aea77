"""Weight initialization of the built-in networks."""

from collections.abc import Callable

from torch import nn


def initialize_he(module: nn.Module) -> None:
    """Give every linear layer He uniform weights and zero biases, as MIL-Lab does.

    PyTorch's default weights are 2.4 times smaller. Attention then starts nearly uniform, and finds rare witnesses many
    times more slowly, or never.
    """
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def build_with_default_weights(factory: Callable[[int, int], nn.Module], n_features: int, n_outputs: int) -> nn.Module:
    """Build a module, and reset its linear layers to PyTorch's default initialization.

    With He initialization, the initial output has a large variance, which a regression fit does not fully remove.
    """
    module = factory(n_features, n_outputs)
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            layer.reset_parameters()
    return module
