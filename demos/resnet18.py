"""ResNet-18, with timm's published weights (47 MB), names what a photograph shows.

The default photograph is the portrait of Grace Hopper that matplotlib ships.
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

REPOSITORY = "timm/resnet18.a1_in1k"
PORTRAIT = get_sample_data("grace_hopper.jpg", asfileobj=False)


class Residual(nn.Module):
    def __init__(self, n_in, n_out):
        stride = n_out // n_in
        self.conv1, self.bn1 = (
            nn.Conv2d(n_in, n_out, 3, stride, 1, bias=False),
            nn.BatchNorm2d(n_out),
        )
        self.conv2, self.bn2 = nn.Conv2d(n_out, n_out, 3, 1, 1, bias=False), nn.BatchNorm2d(n_out)
        shortcut = nn.Conv2d(n_in, n_out, 1, stride, bias=False), nn.BatchNorm2d(n_out)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        h = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(h)) + self.downsample(x))


class ResNet18(nn.Module):
    def __init__(self, width=64, classes=1000):
        self.conv1, self.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Residual(a * width, b * width), Residual(b * width, b * width))
            for a, b in [(1, 1), (1, 2), (2, 4), (4, 8)]
        )
        self.fc = nn.Linear(8 * width, classes)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean(axis=(2, 3)))


def as_batch(photograph):
    """The middle of the photograph as the network saw its own: 224 × 224, standardised."""
    square = ImageOps.fit(photograph, (224, 224), Image.Resampling.BICUBIC, bleed=0.025)
    pixels = (np.asarray(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels.transpose(2, 0, 1)[None]


def main(path=PORTRAIT, out=Path("out")):
    from huggingface_hub import hf_hub_download

    photograph = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    model = tm.load(hf_hub_download(REPOSITORY, "model.safetensors"), ResNet18())
    chances = tm.softmax(model.predict(as_batch(photograph))[0]).numpy()

    config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))  # for ImageNet's names
    names = json.loads(config.read_bytes())["id2label"]
    best = {names[str(i)].split(",")[0]: chances[i] for i in np.argsort(-chances)[:5]}
    print(*(f"{chance:6.1%}  {name}" for name, chance in best.items()), sep="\n")

    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    left.imshow(photograph)
    left.set_axis_off()
    right.barh(list(best), list(best.values()))
    right.set(xlim=(0, 1), ylim=(4.6, -0.6), xlabel="probability")
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture := out / "resnet18.png")
    print(f"Picture: {picture}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", default=PORTRAIT)
    main(parser.parse_args().photograph)
