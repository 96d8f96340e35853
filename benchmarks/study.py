"""How often a study's tests find a difference, on generated groups that do and do not differ.

Run as `python -m benchmarks.study`.
"""

import logging

import numpy as np

from mrfcm import Map, Study
from mrfcm.datasets.workshop import draw_map

LEVEL = 0.05


def significant_shares(studies, sizes, permutations=999, with_scenario=True, difference=0.0):
    """The share of studies in which each test is significant. The names are left uncoded."""
    random, found = np.random.default_rng(0), []
    groups = np.repeat(np.arange(len(sizes)), sizes)
    people = {f"P{at}": {"group": str(group)} for at, group in enumerate(groups)}
    for seed in range(studies):
        drawn = (draw_map(random, group, difference) for group in groups)
        maps = [Map.from_edges([(a, b, strength / 3) for a, b, strength in e]) for e in drawn]
        study = Study(dict(zip(people, maps, strict=True)), people)
        tests = study.test("group", permutations=permutations, seed=seed)
        p = {"whole maps": tests["p"][0], "any row of test": tests["p_adjusted"].min()}
        if with_scenario:
            changes = study.scenario({"regulation": 1}, by="group").test(permutations, seed)
            p["any concept of a scenario"] = changes["p_adjusted"].min()
        found.append(p)
    return {name: float(np.mean([p[name] <= LEVEL for p in found])) for name in found[0]}


if __name__ == "__main__":
    logging.getLogger("mrfcm").setLevel(logging.ERROR)
    for sizes, difference in [((10, 10, 10), 0.0), ((4, 8, 18), 0.0), ((10, 10, 10), 1.0)]:
        print(sizes, difference, significant_shares(1000, sizes, difference=difference), flush=True)
