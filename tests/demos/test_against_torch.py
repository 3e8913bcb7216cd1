"""The demos' models against PyTorch. Small random weights stand in for the published ones."""

import numpy as np
import pytest

import tinygrad_math as tm

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from benchmarks import published, recipes  # noqa: E402
from demos import characters, distilgpt2, resnet18  # noqa: E402


def random_state(model):
    torch.manual_seed(0)
    state = {name: torch.tensor(x.numpy()) for name, x in model.state_dict().items()}
    return {k: x + (torch.rand(x.shape) - 0.5) / 4 if x.ndim else x for k, x in state.items()}


@pytest.fixture
def gpt2(tmp_path):
    model = distilgpt2.GPT2(words=50, context=16, width=12, heads=3, layers=2)
    state = {f"transformer.{name}": x for name, x in random_state(model).items()}
    state["transformer.h.0.attn.bias"] = torch.ones(1, 1, 16, 16).tril()
    save_file(state, tmp_path / "model.safetensors")
    return tm.load(tmp_path, model, rename=distilgpt2.our_name), state


def test_the_cache_gives_the_logits_of_the_whole_text(gpt2):
    (model, state), tokens = gpt2, [3, 49, 0, 7, 7, 21, 8]
    found = published.through_the_cache(model, tokens)
    np.testing.assert_allclose(found, published.gpt2(state, tokens, heads=3), atol=1e-4)


def test_generation_follows_the_likeliest_token(gpt2):
    (model, state), tokens = gpt2, [3, 49]
    for _ in range(6):
        tokens.append(int(published.gpt2(state, tokens, heads=3)[-1].argmax()))
    assert list(distilgpt2.generate(model, tokens[:2], 6, top=1)) == tokens[2:]


def test_resnet(tmp_path):
    model = resnet18.ResNet18(width=4, classes=5)
    save_file(state := random_state(model), tmp_path / "model.safetensors")
    x = resnet18.as_batch(resnet18.Image.open(resnet18.PORTRAIT))
    found = tm.load(tmp_path, model).predict(x)
    np.testing.assert_allclose(found, published.resnet(state, x), 1e-4, 1e-4)


@pytest.mark.parametrize("kind", characters.RATES)
def test_the_character_models_port_by_their_imports(kind):
    ours, theirs, text = kind(9), recipes.ported(kind)(9), np.arange(14).reshape(2, 7) % 9
    ours.load_state_dict(theirs.state_dict())
    expected = theirs(torch.tensor(text)).detach().numpy()
    np.testing.assert_allclose(ours.predict(text), expected, atol=1e-5)
