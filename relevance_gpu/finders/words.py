"""What the detector is asked for. The words only place boxes; they do not name or score them."""


def _listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


VISITORS = _listed("""
animal, mammal, wild animal, bird, fish, reptile, insect, person, child, dog, cat, fox, bear, deer,
antelope, cow, horse, sheep, goat, pig, elephant, monkey, rodent, rabbit, kangaroo, camel, giraffe,
zebra, seal, whale, turtle, crocodile, snake, frog, crab, duck, vehicle, car, van, truck, bus,
tractor, trailer, cart, bicycle, motorcycle, tricycle, train, excavator, military vehicle, boat,
ship, aircraft, airplane, helicopter, drone
""")
"""Things that come and go, and so are never part of a fixed camera's usual view."""

OTHER_THINGS = _listed("""
crane, machine, balloon, parachute, kite, weapon, antenna, tent, container, storage tank, barrel,
box, basket, bag, suitcase, bottle, cup, bowl, pot, ball, toy, sports equipment, surfboard, tool,
knife, musical instrument, furniture, chair, bench, table, bed, sofa, lamp, appliance, sink, toilet,
screen, computer, phone, clock, book, food, fruit, vegetable, cake, flower, mushroom, potted plant,
umbrella, bin, litter, traffic cone, traffic light, traffic sign, hydrant, buoy, fire, statue,
swimming pool, bridge, tower, solar panel, wind turbine
""")

ANYTHING = ["object"]
"""It fits a thing that has no word, and one that is seen from too far above to be recognised."""

STAMPS = ["logo", "watermark", "text"]
"""What a camera or a broadcaster prints on the picture."""
