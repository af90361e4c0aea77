"""Features of images and texts from a pretrained model of the Hugging Face hub. Requires the extra `embed`."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mil.exceptions import InputError
from mil.utils.extras import import_extra
from mil.utils.formatting import format_values
from mil.utils.progress import show_progress

IMAGE_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Functions of the token vectors (texts, tokens, features) and the mask (texts, tokens, 1), up to a scale factor.
_POOLING_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("mean", "mean_sqrt_len"), lambda vectors, mask: (vectors * mask).sum(1)),
    "weightedmean": lambda vectors, mask: (vectors * mask * mask.cumsum(1)).sum(1),
    "max": lambda vectors, mask: vectors.masked_fill(mask == 0, -np.inf).amax(1),
    "cls": lambda vectors, mask: vectors[:, 0],
    "lasttoken": lambda vectors, mask: vectors[range(len(mask)), mask.sum((1, 2)) - 1],
}


def embed_images(
    images: Sequence[Any] | np.ndarray,
    model: str | Path = IMAGE_MODEL,
    *,
    revision: str | None = None,
    size: int | None = None,
    batch_size: int = 64,
    device: str = "cpu",
) -> np.ndarray:
    """Embed each image as the model's pooled output, or as its class token if it has no trained pooler.

    Parameters
    ----------
    images : sequence
        Paths of image files, Pillow images, or greyscale or RGB arrays of uint8.
    model : str or Path, default="facebook/dinov2-small"
        The name of a model on the hub, or its directory. Code in the model's repository is never run.
    revision : str, optional
        A commit of the model, for reproducible features.
    size : int, optional
        Stretch each image to a square with this side in pixels. By default, images are resized and cropped as the
        model's `preprocessor_config.json` specifies.
    batch_size : int, default=64
        The number of images per forward pass.
    device : str, default="cpu"
        The PyTorch device, such as "cuda".

    Returns
    -------
    ndarray of shape (images, features)
        The features, as float32.
    """
    _check_items(images, "images")
    torch, transformers = _import_libraries()
    network, has_pooler = _load_network(transformers, model, revision, device)
    with _translate_load_errors(model):
        processor = transformers.AutoImageProcessor.from_pretrained(model, revision=revision, backend="pil")
    forward_options = {}
    if size and "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        forward_options["interpolate_pos_encoding"] = True

    def embed_batch(batch: Sequence[Any]) -> Any:
        rgb_images = [_load_rgb_image(image, size) for image in batch]
        options = {"do_resize": False, "do_center_crop": False} if size else {}
        pixels = processor(rgb_images, return_tensors="pt", **options)["pixel_values"]
        pixels = pixels.to(device, network.dtype, memory_format=torch.channels_last)
        output = network(pixel_values=pixels, **forward_options)
        pooled = output.get("pooler_output") if has_pooler else None
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)

    return _embed_in_batches(embed_batch, images, batch_size, "images")


def embed_texts(
    texts: Sequence[str],
    model: str | Path = TEXT_MODEL,
    *,
    revision: str | None = None,
    batch_size: int = 64,
    device: str = "cpu",
) -> np.ndarray:
    """Embed each text as its pooled token vectors, scaled to unit length.

    The model's Sentence Transformers configuration sets the pooling, by default the mean, and the token limit at which
    texts are truncated.

    Parameters
    ----------
    texts : sequence of str
        For example, the sentences of a document.
    model : str or Path, default="sentence-transformers/all-MiniLM-L6-v2"
        The name of a model on the hub, or its directory. Code in the model's repository is never run.
    revision : str, optional
        A commit of the model, for reproducible features.
    batch_size : int, default=64
        The number of texts per forward pass.
    device : str, default="cpu"
        The PyTorch device, such as "cuda".

    Returns
    -------
    ndarray of shape (texts, features)
        The features, as float32.
    """
    _check_items(texts, "texts")
    torch, transformers = _import_libraries()
    network, _ = _load_network(transformers, model, revision, device)

    def read_config(name: str) -> dict[str, Any]:
        path = transformers.utils.cached_file(
            model, name, revision=revision, _raise_exceptions_for_missing_entries=False
        )
        return json.loads(Path(path).read_bytes()) if path else {}

    with _translate_load_errors(model):
        tokenizer = transformers.AutoTokenizer.from_pretrained(model, revision=revision, padding_side="right")
        pool = _get_pooling_function(read_config("1_Pooling/config.json"))
        max_tokens = read_config("sentence_bert_config.json").get("max_seq_length")
    max_tokens = max_tokens or min(tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 512))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def embed_batch(batch: Sequence[str]) -> Any:
        tokens = tokenizer(list(batch), padding=True, truncation=True, max_length=max_tokens, return_tensors="pt")
        vectors = network(**tokens.to(device)).last_hidden_state
        return torch.nn.functional.normalize(pool(vectors, tokens["attention_mask"][:, :, None]), dim=1)

    order = np.argsort([len(text) for text in texts], kind="stable")  # minimizes padding
    sorted_texts = np.array(list(texts), dtype=object)[order]
    return _embed_in_batches(embed_batch, sorted_texts, batch_size, "texts")[np.argsort(order)]


def _get_pooling_function(config: dict[str, Any]) -> Callable[[Any, Any], Any]:
    # A configuration has either the key pooling_mode, or one flag per mode, such as pooling_mode_cls_token.
    flags = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
    mode = re.sub("^pooling_mode_|_tokens?$", "", "+".join(np.ravel(config.get("pooling_mode", flags)))) or "mean"
    if mode not in _POOLING_FUNCTIONS:
        raise InputError(
            f"The pooling {mode} is not supported. Use a model with one of: {', '.join(_POOLING_FUNCTIONS)}."
        )
    return _POOLING_FUNCTIONS[mode]


def _check_items(items: Any, name: str) -> None:
    if isinstance(items, str | Path) or not hasattr(items, "__len__") or len(items) == 0:
        raise InputError(f"{name} must be a non-empty list; got {items!r:.80}.")


@contextmanager
def _translate_load_errors(model: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ImportError, ValueError) as error:
        raise InputError(f"Cannot load the model {model}: {error}") from error


def _import_libraries() -> tuple[Any, Any]:
    return import_extra("torch", "embed", "Embedding"), import_extra("transformers", "embed", "Embedding")


def _load_network(transformers: Any, model: str | Path, revision: str | None, device: str) -> tuple[Any, bool]:
    """Return the network, and whether the checkpoint has weights for its pooler."""
    with _translate_load_errors(model):
        network, info = transformers.AutoModel.from_pretrained(
            model, revision=revision, trust_remote_code=False, output_loading_info=True
        )
    # transformers initializes missing weights randomly.
    missing = sorted(key for key in info["missing_keys"] if not key.endswith(("mask_token", "num_batches_tracked")))
    if required := [key for key in missing if "pooler" not in key]:
        raise InputError(f"The model {model} has no weights for {format_values(required)}, so its output is random.")
    if hasattr(network.config, "mask_ratio"):  # a masked autoencoder drops random patches even at inference
        network.config.mask_ratio = 0
    return network.to(device), not missing


def _load_rgb_image(image: Any, size: int | None) -> Any:
    from PIL import Image

    if isinstance(image, str | Path):
        with Image.open(image) as opened:
            return _load_rgb_image(opened, size)
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8:
            raise InputError(f"An image array must have dtype uint8, from 0 to 255; got {image.dtype}.")
        image = Image.fromarray(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these modes to white
        raise InputError(f"An image has more than 8 bits per channel (mode {image.mode}). Scale it to uint8 first.")
    image = image.convert("RGB")
    return image.resize((size, size), Image.Resampling.BICUBIC) if size else image


def _embed_in_batches(embed_batch: Callable[[Any], Any], items: Any, batch_size: int, unit: str) -> np.ndarray:
    import torch

    blocks = []
    with torch.inference_mode(), show_progress("Embedding", unit=unit) as update_progress:
        for start in range(0, len(items), batch_size):
            update_progress(start, len(items))
            features = embed_batch(items[start : start + batch_size])
            blocks.append(features.float().cpu().numpy().copy())  # a view would retain all tokens of the batch
    return np.vstack(blocks)
