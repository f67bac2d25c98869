"""Every constant of the `kin` and `scene` scorers that was chosen by measuring.

docs/method/scorer.md explains the steps, and docs/method/benchmarks.md says what was tuned on what.
"""

# Names: the probability that a thing matters, by where its name lies from a relevant class's
CLOSE = 0.97
"""It is in the class's own group, or a prompt names it."""
KINDRED = 0.9
"""It is among the class's kin."""
COUSIN = 0.12
"""It is one step outside the kin. At k steps, this is divided by k²."""
UNRELATED = 0.005
"""It is anywhere else, or is an irrelevant class."""
BORNE = 0.05
"""A class's label is believed if its examples fall among its kin with this probability."""
CLEAR = 0.4
"""A class whose label is no name belongs to the groups that its examples fall in with this one."""

# Looks
SHARE, SHARE_IN_DOUBT = 0.5, 0.4
"""Looks speak for an object from this share of the examples' own evidence. The second is for a
model with no background, negatives or irrelevant class to show what is usual."""
LOOKS_ALONE = 10.0
"""Log-odds for a unit of that share, where there are no names."""
LOOKS_BESIDE = 1.5
"""The same beside names."""

# Known or new
ENOUGH = 18
"""With n examples, the share of a class that counts as known is at most ½ + (n − 1) / this."""
LEEWAY = 0.08
"""The setting `leeway` for the default encoder. Another's cosines may lie far closer together."""
SCENE_LEEWAY = 2
"""The scene gets so many times that, since cosines from its centre spread wider."""
NAME_CREDIT = 0.05
"""The likeness in one unit of log-odds that an object bears a class's name and not its kin's."""
DOUBT = 0.001
"""A probability below this is no evidence of that."""

# What the batch adds
NEIGHBOURS = 8
"""With names, an object pools its log-odds with so many of its like."""
ALIKE = 0.5
"""Over this much cosine, a neighbour's weight falls to 1/e."""
BENEFIT = 0.4
"""Without names, the log-odds that are added to the scene's."""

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
LONE, LONE_WIDTH = 1.5, 0.15
"""Up to so many unlike answers, the effect has this width and no linear part."""
SAME = 0.5
"""Noes that lie within about this much cosine count as one."""
AGREED = 2.0
"""After so many more, it has its whole reach."""
BAR_CUE, LOOKS_CUE, GROUP_CUE = 0.2, 0.5, 0.3
"""How freely answers move the `kin` scorer's threshold, its weight on looks, and each group."""

# Novelty
SHRINKAGE = 3.0
"""A direction is damped if its variance exceeds this many times the mean variance."""
RIVAL = 0.35
"""What an image's cosine to the nearest anchor counts against that to a known class."""
MIXED = 0.8
"""A class is two kinds if halving it leaves less than this share of its variance."""
