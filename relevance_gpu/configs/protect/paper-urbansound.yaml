# UrbanSound8K against sound sets, as in Abbasi et al. (2020).
# Each .csv is a manifest of `path,label`, made from the set's own metadata. Give urbansound.csv a
# `split` too, test for one fold and train for the rest, since clips of one recording share a fold.
known: data/urbansound.csv
candidates: [data/esc50.csv, data/tut, data/speech-commands, white-noise]
# The classes of ESC-50 that UrbanSound8K also has.
exclude: [car_horn, dog, engine, siren]
training:
  epochs: 50
  protect_epochs: 20
