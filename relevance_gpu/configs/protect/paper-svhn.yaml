# SVHN against image sets, as in Abbasi et al. (2020).
# Lay out data/svhn and data/cifar100 as train/CLASS and test/CLASS. data/tiny-imagenet is that
# set's train folder, and the others may have any layout.
known: data/svhn
candidates: [data/cifar10, data/cifar100, data/tiny-imagenet, data/lsun, data/isun, gaussian-noise]
training:
  epochs: 30
  protect_epochs: 10
  batch_size: 128
