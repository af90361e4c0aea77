"""The five networks' forward passes: against torchmil's with the same weights, and against their papers' formulas."""

import pytest

from tests.methods.estimators import NEEDS_TORCH

torch = pytest.importorskip("torch")

from mil.methods.neural.modules import ABMIL, BUILTIN_MODULES, CLAM, DSMIL, DTFD, TransMIL  # noqa: E402

pytestmark = NEEDS_TORCH
N_FEATURES = 5


@pytest.fixture(autouse=True)
def seed_torch():
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        yield


@pytest.fixture
def torchmil_models():
    return pytest.importorskip("torchmil.models")


def make_bag(size):
    return 3 * torch.randn(1, size, N_FEATURES), torch.ones(1, size, dtype=torch.bool)


def copy_layer(target, source):
    target.load_state_dict(source.state_dict())


def copy_attention(pool, attention):
    """Fill torchmil's gated pooling, which has one layer for each half of `hidden`."""
    halves = zip(attention.hidden.weight.chunk(2), attention.hidden.bias.chunk(2), strict=True)
    for layer, (weight, bias) in zip((pool.fc1, pool.fc_gated), halves, strict=True):
        for parameter, value in zip(layer.parameters(), (weight, bias), strict=True):
            parameter.copy_(value)
    copy_layer(pool.fc2, attention.score)


def copy_classifier(target, source):
    for parameter, value in zip(target.parameters(), source.parameters(), strict=True):
        parameter.copy_(value)


def test_abmil_matches_torchmil(torchmil_models):
    module = ABMIL(N_FEATURES, 1, width=12, attention_width=6).eval()
    reference = torchmil_models.ABMIL((N_FEATURES,), att_dim=6, gated=True, feat_ext=module.embed).eval()
    copy_attention(reference.pool, module.attention)
    copy_classifier(reference.classifier, module.classifier)
    X, mask = make_bag(9)
    output = module(X, mask)
    torch.testing.assert_close(output["logits"][:, 0], reference(X, mask))
    torch.testing.assert_close(output["instance_scores"].mean(dim=1), output["logits"])


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("subtyping", [False, True])
def test_clam_matches_torchmil(torchmil_models, label, subtyping):
    module = CLAM(N_FEATURES, 1, width=12, attention_width=6, subtyping=subtyping).eval()
    reference = torchmil_models.CLAM_SB((N_FEATURES,), att_dim=6, k_sample=8, gated=True, feat_ext=module.embed).eval()
    copy_attention(reference.pool, module.attention)
    copy_classifier(reference.classifier, module.classifier)
    del reference.inst_loss_fn  # its options lack the cross-entropy
    reference.inst_loss_fn = lambda logits, targets: torch.nn.functional.cross_entropy(logits, targets[:, 0].long())
    X, mask = make_bag(30)
    logits, attention, h = reference(X, mask, return_att=True, return_emb=True)
    loss = reference.inst_eval(attention[0], h[0], module.instance_heads[label])[0]
    if subtyping:
        loss = (loss + reference.inst_eval_out(attention[0], h[0], module.instance_heads[1 - label])[0]) / 2

    output = module(X, mask, torch.tensor([label]))
    torch.testing.assert_close(output["logits"][:, 0], logits)
    torch.testing.assert_close(0.7 * output["loss"][0], 0.3 * loss)


def test_dsmil_matches_torchmil(torchmil_models):
    module = DSMIL(N_FEATURES, 1, width=6).eval()
    reference = torchmil_models.DSMIL((N_FEATURES,), att_dim=6, nonlinear_q=True).eval()
    copy_layer(reference.q_nn, module.query)
    copy_layer(reference.inst_classifier, module.scorer)
    copy_layer(reference.bag_classifier, module.classifier)
    X, mask = make_bag(9)
    logits, scores = reference.predict(X, mask, return_inst_pred=True)
    output = module(X, mask)
    torch.testing.assert_close(output["logits"][:, 0], logits)
    torch.testing.assert_close(output["instance_scores"][:, :, 0], scores)

    streams = module.train()(X, mask)
    torch.testing.assert_close(streams["logits"][:, 0], reference(X, mask))
    torch.testing.assert_close(streams["auxiliary_logits"].squeeze(), scores.max())


def build_reference_transmil(torchmil_models, module, n_landmarks):
    """torchmil leaves out the first layer's ReLU and the attention's last linear map, so they are inserted."""
    reference = torchmil_models.TransMIL(
        (N_FEATURES,), att_dim=12, n_heads=3, n_landmarks=n_landmarks, feat_ext=module.embed
    )
    reference.cls_token.copy_(module.class_token)
    for target, source in zip(reference.pos_layer.children(), module.convolutions, strict=True):
        copy_layer(target, source)
    for target, source in zip(reference.layers, (module.first, module.last), strict=True):
        target.att_module.qkv_nn.weight.copy_(torch.cat((source.query.weight, source.key.weight, source.value.weight)))
        target.att_module.out_proj = source.output
    copy_layer(reference.classifier, module.classifier)
    return reference.eval()


@pytest.mark.parametrize("size", [4, 14, 25])
def test_transmil_matches_torchmil(torchmil_models, size):
    module = TransMIL(N_FEATURES, 1, width=12, n_heads=3, n_landmarks=4, exact_up_to=0).eval()
    X, mask = make_bag(size)
    logits, _ = build_reference_transmil(torchmil_models, module, 4)(X, return_att=True)
    torch.testing.assert_close(module(X, mask)["logits"][:, 0], logits, atol=1e-4, rtol=1e-4)


def test_transmil_exact_attention_matches_pytorch():
    layer = TransMIL(N_FEATURES, 1, width=12, n_heads=3).first.eval()
    reference = torch.nn.MultiheadAttention(12, 3, batch_first=True).eval()
    reference.in_proj_weight.copy_(torch.cat((layer.query.weight, layer.key.weight, layer.value.weight)))
    copy_layer(reference.out_proj, layer.output[0])
    tokens = torch.randn(2, 10, 12)
    normalized = layer.norm(tokens)
    mixed, _ = reference(normalized, normalized, normalized)
    torch.testing.assert_close(layer(tokens), tokens + mixed)
    torch.testing.assert_close(layer(tokens, query_count=1), (tokens + mixed)[:, :1])


def test_transmil_instance_score_equals_singleton_bag():
    module = TransMIL(N_FEATURES, 3, width=12, n_heads=3).eval()
    X, mask = make_bag(6)
    separate = module(X.transpose(0, 1), mask.T)["logits"]
    torch.testing.assert_close(module(X, mask)["instance_scores"][0], separate)


def test_dtfd_matches_formulas():
    module = DTFD(N_FEATURES, 3, width=12, attention_width=6)

    def pool(attention, h):
        values, gates = attention.hidden(h).split(6, dim=1)
        return attention.score(values.tanh() * gates.sigmoid()).softmax(dim=0)[:, 0] @ h

    X, mask = make_bag(10)
    torch.manual_seed(1)
    output = module(X, mask)
    torch.manual_seed(1)
    shuffled = module.embed(X[0])[torch.rand(10).argsort(descending=True)]
    parts = torch.stack([pool(module.part_attention, shuffled[start::4]) for start in range(4)])
    torch.testing.assert_close(output["auxiliary_logits"][0], module.part_classifier(parts))
    torch.testing.assert_close(output["logits"][0], module.classifier(pool(module.attention, parts)))


@pytest.mark.parametrize("name", BUILTIN_MODULES)
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_padding_does_not_affect_outputs(name, n_outputs):
    module = BUILTIN_MODULES[name](N_FEATURES, n_outputs, width=16).eval()
    sizes = [1, 3, 20]
    mask = torch.arange(20) < torch.tensor(sizes)[:, None]
    X = torch.where(mask[:, :, None], torch.randn(3, 20, N_FEATURES), 50 * torch.randn(3, 20, N_FEATURES))
    y = torch.tensor([1, 0, 1])
    batched = module(X, mask, y) if name == "clam" else module(X, mask)
    for row, size in enumerate(sizes):
        inputs = (X[None, row, :size], mask[None, row, :size])
        separate = module(*inputs, y[None, row]) if name == "clam" else module(*inputs)
        for key, value in separate.items():
            expected = batched[key][row, :size] if key == "instance_scores" else batched[key][row]
            torch.testing.assert_close(value[0], expected)


@pytest.mark.parametrize(("cls", "name"), [(ABMIL, "attention"), (CLAM, "attention"), (DTFD, "part_attention")])
def test_initial_attention_is_not_uniform(cls, name):
    module = cls(64, 1).eval()
    logits = getattr(module, name)(module.embed(torch.randn(500, 64)))
    assert logits.std() > 0.3
