"""PyTorch's global state: set for a fit or a prediction, and restored afterwards."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from mil.exceptions import InputError

_DENORMAL = 1e-40  # in float32


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # the error depends on the device type
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"PyTorch {torch.__version__} cannot use device={device!r} here: {cause}") from error


def select_available_device(device: str) -> str:
    """Return `device`, or "cpu" if it is unavailable, so that a network trained on a GPU predicts anywhere."""
    try:
        check_device(device)
    except InputError:
        return "cpu"
    return device


def seed_everything(seed: int, device: str) -> None:
    """Seed every generator that a module may use. Call this within `preserve_torch_state`."""
    if torch.device(device).type == "cpu":
        torch.default_generator.manual_seed(seed)  # much faster, and leaves the GPU generators unchanged
    else:
        torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def preserve_torch_state(device: str, n_threads: int) -> Iterator[None]:
    """Run with `n_threads` threads, with gradients and without denormals. Restore these and the generators on exit."""
    previous_threads = torch.get_num_threads()
    was_flushing = (torch.tensor(_DENORMAL, dtype=torch.float32) * 2).item() == 0  # PyTorch has no getter
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    device_type = torch.device(device).type
    generators = (
        torch.random.fork_rng(devices=[]) if device_type == "cpu" else torch.random.fork_rng(device_type=device_type)
    )
    torch.set_num_threads(n_threads)
    torch.set_flush_denormal(True)
    try:
        with generators, torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(previous_threads)
        torch.set_flush_denormal(was_flushing)
        np.random.set_state(numpy_state)
        random.setstate(python_state)
