"""Embedding with tiny random models that the tests save, compared with direct calls of those models."""

import json
import sys

import numpy as np
import pytest

from mil.data.embedding import embed_images, embed_texts
from mil.exceptions import InputError

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def test_embed_texts_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"\[embed\]"):
        embed_texts(["A sentence."])


@pytest.mark.torch
def test_embed_images_uses_class_token_and_model_resolution_without_pooler_weights(tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    network = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=16, patch_size=8, **SIZES))
    network.eval().save_pretrained(tmp_path)
    transformers.ViTImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(tmp_path)
    with torch.no_grad():
        expected = network.vit(torch.ones(1, 3, 16, 16)).last_hidden_state[:, 0]
    white = [np.full((30, 20), 255, np.uint8)]
    np.testing.assert_allclose(embed_images(white, tmp_path), expected, atol=1e-5)
    assert embed_images(white, tmp_path, size=32).shape == (1, 8)

    network.config.num_hidden_layers = 2
    network.config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="has no weights for"):
        embed_images(white, tmp_path)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({}, lambda vectors: vectors.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda vectors: vectors[0]),
        ({"pooling_mode_max_tokens": True}, lambda vectors: vectors.max(0)),
        ({"pooling_mode": "lasttoken"}, lambda vectors: vectors[-1]),
    ],
)
def test_embed_texts_follows_pooling_and_token_limit_of_model(config, pool, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    vocabulary = {token: index for index, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path)
    network = transformers.BertModel(transformers.BertConfig(vocab_size=7, **SIZES))
    network.eval().save_pretrained(tmp_path)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps(config))
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 5}')
    for features, token_ids in zip(
        embed_texts(["a b a b b", "b"], tmp_path), ([2, 5, 6, 5, 3], [2, 6, 3]), strict=True
    ):
        expected = pool(network(torch.tensor([token_ids])).last_hidden_state[0].detach().numpy())
        np.testing.assert_allclose(features, expected / np.linalg.norm(expected), atol=1e-5)
