"""Words on real objects, and examples that come from another camera, on the Jura card.

    python benchmarks/jura.py SET

SET is the `jura` set of field.py. A picture's camera is the first word of its name.
"""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import field
import numpy as np
from ablation import mean, print_table
from sklearn.metrics import roc_auc_score

from relevance_gpu import RelevancePipeline

PROMPTS = {"renard": "a wild carnivore", "sangliers": "a wild hoofed animal"}
"""For the group that holds each of these classes."""
NAMED = {
    "a wild animal": "renard lynx blaireaux chat sangliers chevreuil chamois lievre",
    "a wild cat": "lynx chat",
    "a person": "humain chasseur",
    "a vehicle": "vehicule",
}
"""Prompts that are tried alone, and the classes that each names."""


def words(folder: Path, truth: field.Truth, precision: str | None) -> None:
    pipeline, rows = RelevancePipeline("clip", precision=precision), defaultdict(list)
    objects = pipeline.embed([*truth], objects="auto")
    for task in field.tasks(folder, truth, 1):
        prompt = next(text for name, text in PROMPTS.items() if name in task.group)
        batch = objects.take([n for n, i in enumerate(objects.items) if i.id not in task.examples])
        for kind, examples, prompts in (
            ("examples", task.examples, None),
            ("prompt", None, prompt),
            ("both", task.examples, prompt),
        ):
            run = pipeline.fit(examples, prompts=prompts).triage(batch)
            rows[kind].append(task.measures(run.pictures.to_pylist()))
    for prompt, classes in NAMED.items():
        run = pipeline.fit(prompts=prompt).triage(objects)
        task = field.Task(truth, "", classes.split(), [])
        rows[prompt].append(task.measures(run.pictures.to_pylist()))
    print_table("clip", {kind: mean(figures) for kind, figures in rows.items()})


def cameras(truth: field.Truth, precision: str | None) -> None:
    """Ten foxes from one camera, against the foxes and their kin at each camera."""
    pipeline, rows = RelevancePipeline("dinov2-small", precision=precision), defaultdict(list)
    objects = pipeline.embed([*truth], objects="auto")
    camera = {path: Path(path).name.split()[0] for path in truth}
    for home, seed in product(sorted(set(camera.values())), range(3)):
        foxes = [path for path in truth if camera[path] == home and "renard" in dict(truth[path])]
        examples = np.random.default_rng(seed).choice(foxes, field.EXAMPLES, replace=False).tolist()
        batch = objects.take([n for n, i in enumerate(objects.items) if i.id not in examples])
        found = pipeline.fit(examples).triage(batch).pictures.to_pydict()
        labels = np.array([truth[path][0][0] for path in found["id"]])
        at_home = np.array([camera[path] == home for path in found["id"]])
        new, novelty = np.char.startswith(found["bucket"], "OOD"), np.array(found["novelty"])
        for name, there in (("the same camera", at_home), ("the other camera", ~at_home)):
            known = there & (labels == "renard")
            kin = there & np.isin(labels, ["lynx", "blaireaux", "chat"])
            figures = {"AUROC": roc_auc_score(kin[kin | known], novelty[kin | known])}
            figures["kin called known"] = 1 - new[kin].mean()
            rows[name].append(figures | {"known called new": new[known].mean()})
    print_table("dinov2-small", {name: mean(figures) for name, figures in rows.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("set", type=Path)
    parser.add_argument("--precision")
    arguments = parser.parse_args()
    labelled = field.read_truth(arguments.set, 1)
    words(arguments.set, labelled, arguments.precision)
    cameras(labelled, arguments.precision)
