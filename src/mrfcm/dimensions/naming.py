"""Short, distinct names for dimensions, and their routes spelled out."""

from collections import Counter
from collections.abc import Sequence

from mrfcm.dimensions.grain import grain_of
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Steps, depth_of


def route(graph: Graph, steps: Steps) -> str:
    """Spell out a path, with the key wherever two tables have several between them."""
    return " > ".join([graph.target.name, *_step_names(graph, steps)])


def name_dimensions(graph: Graph, paths: Sequence[Steps]) -> tuple[Dimension, ...]:
    """Name each path for its table, and for the way there if it is roundabout or not the first."""
    taken: Counter[str] = Counter()
    dimensions = []
    for steps in paths:
        options = _names(graph, steps)
        name = next((option for option in options if option not in taken), options[-1])
        taken[name] += 1
        dimensions.append(
            Dimension(
                name if taken[name] == 1 else f"{name} {taken[name]}",
                route(graph, steps + _onward(graph, steps)),
                steps[-1].table if steps else graph.target.name,
                steps,
                single=all(graph.is_one_to_one(step) for step in steps if step.down),
                grain=grain_of(graph, steps),
            )
        )
    return tuple(dimensions)


def _names(graph: Graph, steps: Steps) -> list[str]:
    """Ever longer names for one path."""
    if not steps:
        return [graph.target.name]
    *before, name = _step_names(graph, steps)
    for step in _onward(graph, steps):
        # A table of keys alone is better known by the other table that it leads to.
        if not graph.tables[step.child].columns and step.parent != steps[-1].parent:
            name = step.parent
    # The far end of a link between rows of one table says less than the link does.
    ways = [
        way
        for i, way in enumerate(before)
        if not (i and steps[i - 1].down and steps[i].table == steps[i - 1].parent)
    ]
    longer = [f"{name} via {', '.join(ways[-n:])}" for n in range(1, len(ways) + 1)]
    roundabout = depth_of(steps) > sum(step.down for step in steps)
    return longer if roundabout and longer else [name, *longer]


def _step_names(graph: Graph, steps: Steps) -> list[str]:
    names = []
    for i, step in enumerate(steps):
        keys = sum((link.child, link.parent) == (step.child, step.parent) for link in graph.links)
        # One name of a key is enough for a pair of steps through one table.
        told = step.twin or (i and steps[i - 1].down and steps[i - 1].parent == step.parent)
        if step.child == step.parent:
            names.append(f"{step.table} ({'by' if step.down else 'its'} {step.key_name})")
        else:
            names.append(f"{step.table} ({step.key_name})" if keys > 1 and not told else step.table)
    return names


def _onward(graph: Graph, steps: Steps) -> Steps:
    """The step to the far end, where a dimension's rows join two tables."""
    if not steps or not steps[-1].down:
        return ()
    onward = [step for step in graph.steps_up(steps[-1].table) if not step.undoes(steps[-1])]
    return tuple(onward) if len(onward) == 1 else ()
