"""The class that each object of a decision is reported as, so that all formats agree on it."""

from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.compute as pc

RECOGNISED_FROM = 0.5
"""The least relevance at which a find is reported as the relevant class that it is nearest to."""


def with_classes(decision: pa.Table) -> pa.Table:
    """`decision`, and a column `class`, which is empty for an irrelevant or an unknown object.

    It is the name that a person gave, or else the class that the model recognised. A thing that is
    followed through several pictures takes one class: a person's name, or else its commonest.
    """
    relevant = pc.is_in(decision["bucket"], pa.array(["OOD_R", "ID_R"]))
    relevant = pc.or_(relevant, pc.is_in(decision["answer"], pa.array(["yes"])))
    finds = decision.filter(relevant).to_pylist()
    votes: dict[int, Counter[tuple[bool, str]]] = defaultdict(Counter)
    for find in finds:
        sure = find["bucket"].startswith("ID") and find["relevance"] >= RECOGNISED_FROM
        find["class"] = find["answer_class"] or (sure and find["nearest_class"]) or ""
        votes[find["event"]][find["answer_class"] is not None, find["class"]] += 1
    # The tiles of a picture share an event, and may show different things.
    places = Counter((find["event"], find["id"]) for find in finds)
    several = {event for (event, _), count in places.items() if count > 1}
    usual = {
        event: max(tally, key=lambda vote: (vote[0], tally[vote], vote[1]))[1]
        for event, tally in votes.items()
        if event not in several
    }
    classes = [f["answer_class"] or usual.get(f["event"], f["class"]) or None for f in finds]
    blank, mask = pa.nulls(len(decision), pa.string()), relevant.combine_chunks()
    return decision.append_column(
        "class", pc.replace_with_mask(blank, mask, pa.array(classes, pa.string()))
    )
