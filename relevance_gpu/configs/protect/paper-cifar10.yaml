# CIFAR-10 against image sets, as in Abbasi et al. (2020).
# Lay out data/cifar10 and data/cifar100 as train/CLASS and test/CLASS. data/tiny-imagenet is that
# set's train folder, and the others may have any layout.
known: data/cifar10
candidates: [data/svhn, data/cifar100, data/tiny-imagenet, data/lsun, data/isun, gaussian-noise]
# CIFAR-100's vehicles, and its animals that pass for a cat or a dog.
exclude: [bus, pickup_truck, streetcar, tank, tractor, train, fox, leopard, lion, tiger, wolf]
training:
  epochs: 100
  protect_epochs: 10
  batch_size: 128
  flip: true
