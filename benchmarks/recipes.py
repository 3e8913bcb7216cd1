"""The validation loss of demos/characters.py, against that of its recipe in PyTorch.

Run it with `python -m benchmarks.recipes`. PyTorch runs the demo's own model classes, with only the
imports changed, on the same batches. Each library draws its own initial weights.
"""

import inspect

import numpy as np
import torch

from demos import characters


def ported(kind):
    names = {"nn": torch.nn, "LENGTH": characters.LENGTH}
    exec(inspect.getsource(characters.head) + inspect.getsource(kind), names)
    return names[kind.__name__]


def by_torch(kind, seed, steps):
    def loss(batch):
        text, following = map(torch.tensor, batch)
        return torch.nn.functional.cross_entropy(model(text).transpose(1, 2), following)

    alphabet, training, validation = characters.corpus()
    torch.manual_seed(seed)
    model = ported(kind)(len(alphabet))
    adam = torch.optim.AdamW(model.parameters(), characters.RATES[kind])
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    for batch in characters.random_batches(training, steps, np.random.default_rng(seed)):
        adam.zero_grad()
        loss(batch).backward()
        adam.step()
        cosine.step()
    with torch.no_grad():
        return loss(characters.whole(validation)).item()


def main(seeds=3, epochs=characters.EPOCHS, steps=characters.STEPS):
    ratios = {}
    for kind in characters.RATES:
        ours = [characters.train(kind, seed, epochs, steps)[1][-1] for seed in range(seeds)]
        theirs = [by_torch(kind, seed, epochs * steps) for seed in range(seeds)]
        ratios[kind.__name__] = ratio = np.median(ours) / np.median(theirs)
        print(f"{kind.__name__}: ours {np.round(ours, 3)}, PyTorch's {np.round(theirs, 3)}")
        print(f"  the ratio of the medians is {ratio:.3f}")
    return ratios


if __name__ == "__main__":
    main()
