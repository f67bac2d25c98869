"""Every constant of the default scorer that was chosen by measuring.

They were chosen on the tuning tasks of `benchmarks/tasks.py`. docs/method/scorer.md explains the
steps, and `benchmarks/ablation.py` shows what each is worth on the held-out tasks.
"""

# The scene
FEW = 5
"""How many images a prior counts for, so that a handful of images cannot set a statistic alone."""
CONVOY = 0.12
"""A batch starts to lose its say in the usual image when its mean lies this share of the way from
the usual image to a relevant class. At twice that it has none."""
EMPHASIS = 0.5
"""A projected axis is weighted by at most this power of its separation: less in a larger scene."""
SHARPNESS = 6
"""An image links to each anchor by this power of their cosine."""
SMOOTHING = 0.85
"""The share of an image's evidence that comes from its anchors."""

# Evidence
KIN = 0.05
"""From this damped cosine, two relevant examples count fully as one family."""
NEEDLE_GAIN = 0.105
"""The evidence in one standard deviation of an image's own damped cosine."""
WORD_GAIN = 3.5
"""A text is less like an image than another image is, so its cosine counts this many times."""

# The bar
BAR = 0.38
"""The evidence at which an image is as likely relevant as not."""
LENIENCE = 0.015
"""It is halved where this share of the scene is of a known relevant class."""
SPREAD = 0.45
"""This many standard deviations of an unrelated image's evidence are added to it."""
NEAR = 0.6
"""It is at least this times the square of the likeliest new images' evidence."""
SLOPE = 10.0
"""Log-odds for a unit of evidence."""

# Answers
WIDTH = 0.7
"""Over this much cosine, the effect of an answer falls to 1/e."""
NARROW = 0.1
"""The same for negatives and irrelevant examples, which are many, and were not asked for."""
AMPLITUDE = 100.0
"""The prior variance of that effect, in log-odds squared."""

# Novelty
SHRINKAGE = 3.0
"""A direction is damped if its variance exceeds this many times the mean variance."""
RIVAL = 0.35
"""What an image's cosine to the nearest anchor counts against that to a known class."""
MIXED = 0.8
"""A class is two kinds if halving it leaves less than this share of its variance."""
