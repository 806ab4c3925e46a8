"""GHOST's ablation: each row adds one of the paper's ideas to the row before.

python benchmarks/ghost_ablation.py DATA/video/people-val
"""

import sys

import trackweave

# The limits of the first four rows are the best on people-train, in steps of 0.1.
ROWS = {
    "baseline": {
        "appearance": {"adaptation": 0},
        "memory": {"lost": "latest"},
        "association": {"costs": ["proxy_distance"], "min_score": 0.5, "max_cost": 0.4, "max_cost_lost": 0.4},
    },
    "+ two thresholds": {"association": {"max_cost": 0.5}},
    "+ inactive proxy": {"memory": {"lost": "mean"}, "association": {"max_cost_lost": 0.6}},
    "+ adaptation": {"appearance": {"adaptation": 1}},
}


def main(data: str) -> None:
    recipes, stages = [], {}
    for name, changes in ROWS.items():
        stages = {stage: {**stages.get(stage, {}), **changes.get(stage, {})} for stage in {*stages, *changes}}
        recipes.append({"name": name, "extends": "ghost", "stages": stages})
    recipes.append({"name": "+ motion (ghost)", "extends": "ghost"})
    print(f"{'':<20}{'HOTA':>6}{'IDF1':>6}{'MOTA':>6}{'IDSW':>6}")
    for row in trackweave.compare(data, recipes).rows:
        if row.error:
            sys.exit(row.error)
        scores = "".join(f"{row.figures[key]:6.1f}" for key in ("HOTA", "IDF1", "MOTA"))
        print(f"{row.name:<20}{scores}{row.figures['IDSW']:6}")


if __name__ == "__main__":
    main(sys.argv[1])
