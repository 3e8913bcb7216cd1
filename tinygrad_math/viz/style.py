"""The colours of every picture. Hues that carry meaning are Okabe and Ito's, which stay apart
under each kind of colour blindness, and none carries it alone: a word or a dash goes with it."""

BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"

INK = "#1B2430"
MUTED = "#5B6778"
LINE = "#98A4B5"
PALE = "#F1F4F8"

SERIES = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK, LINE)


def tint(colour: str, strength: float) -> str:
    """The colour mixed with white: white itself at strength 0."""
    channels = (255 - (255 - channel) * strength for channel in bytes.fromhex(colour[1:]))
    return "#" + bytes(map(round, channels)).hex().upper()


GRADIENT = "#B34700"
"""Vermilion, dark enough for small text. It is the colour of derivatives and of nothing else."""

SHARED = "#8E3A6B"
"""Purple, dark enough for small text. It marks weights that are used in several places."""

PARAMETER = tint(SKY, 0.42)
INPUT = tint(LINE, 0.36)
OUTPUT = tint(YELLOW, 0.62)
