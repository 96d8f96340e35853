"""Small databases with every awkward thing in them, and models of randomly chosen measures."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from msgspec import structs

import mrfcm
from mrfcm.dimensions.aggregates import AGGREGATES
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.fields import counted_fields, date_fields, list_fields, outcome_fields
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Contrast, Facet, Family, Window, list_measures
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Field, Match
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.dimensions.vocabulary import Vocabulary
from mrfcm.evaluation.drift import with_categories
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import LOSSES, Link
from mrfcm.levels.term_map import TermMap
from mrfcm.tables.expressions.syntax import quoted

AWKWARD = [
    'a "b',
    "it's",
    "x`y",
    "100%",
    "名",
    "select",
    "*/ --",
    "back\\slash",
    "{0}",
    "; DROP",
    "a\nb",
    "?",
]
KINDS = [
    "plain",
    "it's",
    "back\\",
    "${x}",
    "Déjà vu",
    "two\nlines",
    "a_b",
    "'); DROP TABLE t; --",
    "*/",
]
RESPELLED = [" PLAIN ", "déjà vu", "A B", "never seen", "N/A", ""]
START = np.datetime64("2023-11-01", "us")
HOUR = np.timedelta64(1, "h")


@dataclass
class Shop:
    """Regions, their customers, who know each other, and orders with their lines."""

    seed: int
    timing: str  # "none", "own", "common", or "labels" for a table of cut-offs
    task: str = "binary"
    derives: bool = False

    def name(self, plain):
        return f"{plain} {AWKWARD[(sum(plain.encode()) + self.seed) % len(AWKWARD)]}"

    def tables(self, is_new=False):
        """New data has other rows, other spellings, and categories that training never saw."""
        rng = np.random.default_rng([self.seed, is_new])

        def gaps(values, share=0.15):
            return pa.array(values, mask=rng.random(len(values)) < share)

        def kinds(size):
            return gaps(rng.choice(KINDS + RESPELLED * is_new, size))

        def times(size, step=6):  # so coarse that many fall exactly on a cut-off
            return START + rng.integers(0, 150 * 24 // step, size) * step * HOUR

        def target(size):
            classes = {"binary": ["no", "y'es"], "multiclass": ["a", "b `c", 'd"']}.get(self.task)
            return gaps(rng.choice(classes, size) if classes else rng.gamma(2, 9, size), 0.1)

        placed = times(120)
        grain = "M8[M]" if self.seed % 2 else "M8[D]"
        tables = {
            "regions": {
                "id": list("nsew"),
                "size": gaps(rng.normal(size=4)),
                "opened": gaps(times(4) - 2000 * HOUR),
            },
            "customers": {
                "id": np.arange(40),
                "region": gaps(rng.choice(list("nsewx"), 40)),
                "kind": kinds(40),
                "score": gaps(rng.choice([-999, 0, 3, 650, 720], 40)),
                "member": gaps(rng.random(40) < 0.5),
                "joined": gaps((times(40) - 2500 * HOUR).astype("M8[D]"), 0.05),
            },
            "friends": {
                "one": gaps(rng.integers(0, 14, 70), 0.03),
                "other": rng.integers(0, 14, 70),
                "close": rng.integers(0, 2, 70) * 2.5,
            },
            "orders": {
                "id": np.arange(120),
                "customer": gaps((rng.random(120) ** 2 * 43).astype(int), 0.05),
                "kind": kinds(120),
                "grade": gaps(rng.choice([1.0, 2.5, 7.0], 120)),
                "amount": gaps(rng.normal(20, 30, 120).round(1)),
                "refund": gaps(rng.exponential(5, 120)),
                "placed": gaps(placed, 0.03),
                "closed": gaps(placed + rng.integers(0, 40, 120) * 12 * HOUR, 0.3),
                "due": gaps((placed + rng.integers(0, 9, 120) * 24 * HOUR).astype("M8[D]")),
            },
            "lines": {
                "order": gaps(rng.integers(0, 125, 150), 0.05),
                "kind": kinds(150),
                "price": gaps(rng.exponential(9, 150)),
                "count": rng.integers(0, 4, 150),
            },
            "reviews": {
                "customer": rng.integers(0, 30, 80),
                "stars": gaps(rng.integers(1, 6, 80)),
                "written": times(80).astype(grain).astype("M8[D]"),
            },
        }
        if self.timing == "labels":
            days = (START + np.repeat([30, 61, 91], 30) * 24 * HOUR).astype("M8[D]")
            tables["labels"] = {"customer": np.tile(np.arange(30), 3), "asked": days}
        own = tables[self.home]
        own["y"] = target(len(next(iter(own.values()))))
        return {
            self.name(name): pa.table({self.name(column): cells for column, cells in table.items()})
            for name, table in tables.items()
        }

    @property
    def home(self):
        return {"own": "orders", "labels": "labels"}.get(self.timing, "customers")

    @property
    def schema(self):
        n, is_timed = self.name, self.timing != "none"

        def table(key="", to=(), time="", **roles):
            found = {
                role: [*map(n, roles.get(role, "").split())]
                for role in ("numeric", "categorical", "dates", "text")
            }
            links = [{"from": n(column), "to": f"{n(parent)}.{n('id')}"} for column, parent in to]
            time = n(time) if time and is_timed else False
            return found | {
                "primary_key": [*map(n, key.split())],
                "foreign_keys": links,
                "time": time,
            }

        customer = [("customer", "customers")]
        tables = {
            "regions": table("id", time="opened", numeric="size", dates="opened"),
            "customers": table(
                "id",
                [("region", "regions")],
                "joined" * (self.timing != "common"),
                numeric="score",
                categorical="kind member",
                dates="joined",
            ),
            "friends": table("", [("one", "customers"), ("other", "customers")], numeric="close"),
            "orders": table(
                "id",
                customer,
                "placed",
                numeric="amount refund",
                categorical="kind grade",
                dates="placed closed due",
            ),
            "lines": table("", [("order", "orders")], numeric="price count", categorical="kind"),
            "reviews": table("", customer, "written", numeric="stars", dates="written"),
        }
        tables["customers"]["missing"] = {n("score"): [-999]}
        tables["orders"]["known"] = {n("refund"): n("closed"), n("due"): True}
        tables["lines"]["ticks"] = [n("kind")]
        found = {"target": f"{n(self.home)}.{n('y')}", "task": self.task}
        if self.derives:
            amount, kind = (quoted(n(each)) for each in ("amount", "kind"))
            derived = {"third": f"{amount} / 3", "large": f"third > 5 OR {kind} = 'it''s'"}
            tables["orders"] |= {"derived": derived, "where": f"coalesce({amount}, 0) > -20"}
            tables["orders"]["numeric"].append("third")
            tables["orders"]["categorical"].append("large")
        if self.timing == "labels":
            tables["labels"] = table("customer asked", customer, "asked", dates="asked")
        if self.timing in ("own", "labels"):
            found["horizon"] = "1mo" if self.seed % 2 else "5d"
        if self.timing == "own" and self.seed % 3:
            tables["orders"]["known"][n("y")] = n("closed")
        if self.timing == "own" and self.seed % 3 == 1:
            tables["orders"]["known"][n("customer")] = n("due")
        if self.timing == "common":
            found["cutoff"] = "2024-02-01T06:00"
        return found | {"tables": {n(name): each for name, each in tables.items()}}

    def model(self, dimensions=5, families=4, loss=None):
        """No learner chose these measures, so the rare kinds come up as often as the common."""
        rng = np.random.default_rng(self.seed)
        db = mrfcm.Database.open(self.tables(), self.schema)
        graph, found = Graph.of(db), list(find_dimensions(db).kept)
        found += self._matched(found)
        chosen = (found[at] for at in rng.permutation(len(found))[:dimensions])
        outputs = 3 if self.task == "multiclass" else 1
        lows = tuple(
            structs.replace(
                random_map(rng, graph, each, families, outputs), title=f"{each.name} {at}"
            )
            for at, each in enumerate(chosen)
        )
        products = ((0, 1),) if outputs == 1 else ()
        size = len(lows) * outputs + len(products)
        weights = np.zeros((size + outputs,) * 2)
        weights[np.arange(size), size + np.arange(size) % outputs] = rng.uniform(0.3, 1, size)
        high = mrfcm.Map(weights, [f"c{at}" for at in range(len(weights))], "kosko", "identity")
        classes = () if self.task == "regression" else tuple(db.target.values.labels)
        limits = (0.45, 30.0) if loss and LOSSES[loss].task == "regression" else ()
        link = Link(self.task, classes, (1.0,) * outputs, (0.1,) * outputs, loss, *limits)
        schema = with_categories(graph, lows, np.arange(graph.target.size))
        return mrfcm.Model(schema, None, 0, 1, Levels(lows, high, link, products=products), ())

    def wide_model(self):
        """More measures in one map than any engine has columns, and a map of each own row."""
        n, rng = self.name, np.random.default_rng(self.seed)
        model = self.model(dimensions=2, families=1)
        db = model.open(self.tables())
        orders = next(
            each
            for each in find_dimensions(db).kept
            if each.table == n("orders") and len(each.descent) == 1 and each.descent[0].down
        )
        customer = structs.replace(orders, steps=orders.climb)
        kind, amount = Facet(Field(n("kind")), tuple(KINDS)), Field(n("amount"))
        ranges = Facet(amount, edges=tuple(np.linspace(-40, 80, 1000).tolist()))
        late = Facet(Field(n("refund")), edges=(2.0, 6.0))
        names = Facet(kind.field, (*KINDS, *map(str, range(150))))

        def family(aggregates, *facets, cells=None, **settings):
            cells, aggregates = cells or range(len(KINDS) if facets else 1), aggregates.split()
            each = tuple(cell for cell in cells for _ in aggregates)
            return Family((*aggregates,) * len(cells), each, facets, **settings)

        of_orders = (
            family("count share", ranges, cells=range(1001)),
            family("count share", kind, late, cells=range(20)),
            family("count share", kind, half_life=0.0),
            family("count share", kind, half_life=0.05),
            family("mean sum", kind, field=amount, half_life=0.0),
            family("mean lowest highest spread", kind, field=amount),
            family("filled daily gap", field=amount),
            *(
                family("mean lowest highest sum spread daily", field=each, window=Window(28.0))
                for each in (amount, Field(amount.column, over=amount.column))
            ),
            family("distinct", field=kind.field),
        )
        of_customer = (family("share", names, cells=range(len(names.levels))),)
        graph, outputs = Graph.of(db), model.levels.outputs
        lows = tuple(
            map_of(rng, graph, *each, outputs)
            for each in ((orders, of_orders), (customer, of_customer))
        )
        schema = with_categories(graph, lows, np.arange(graph.target.size))
        return replace(model, schema=schema, levels=replace(model.levels, low=lows))

    def _matched(self, dimensions):
        n = self.name
        matches = [
            Match("weekday", n("placed")),
            Match("weekend", n("placed")),
            Match("day", n("due")),
            *[Match("value", n("kind"), n("kind"))] * (self.timing != "labels"),
            *[Match("key", n("customer"), n("customer"))] * (self.timing == "own"),
        ]
        orders = [each for each in dimensions if each.table == n("orders") and each.descent]
        pairs = zip(matches, orders * 5, strict=False) if self.timing != "none" else ()
        return [structs.replace(each, match=match) for match, each in pairs]


def random_family(rng, graph, dimension, vocabulary):
    def pick(options):
        return options[rng.integers(len(options))]

    fields = list_fields(graph, dimension) + date_fields(graph, dimension)
    fields += counted_fields(graph, dimension) if dimension.steps else []
    has_outcomes = dimension.is_peer_group or not graph.schema.tables[graph.target.name].subject_key
    fields += outcome_fields(graph, dimension) * 6 if dimension.descent and has_outcomes else []
    numbers = [field for field in fields if vocabulary.is_numeric(field)]
    categories = [field for field in fields if field not in numbers]
    plain = [field for field in numbers if not (field.part or field.counted or field.via)]
    numbers += (structs.replace(field, order=tuple(KINDS)) for field in categories[:1])
    if len(plain) > 1:
        numbers.append(Field(plain[0].column, over=plain[1].column))
    is_dated = vocabulary.pooler.bags.slices.times is not None
    if is_dated and (time := graph.tables[dimension.table].time):
        categories.append(Field(time, part="date"))
    takes = {"rows": [None], "numbers": numbers, "categories": categories * bool(dimension.descent)}
    usable = [
        a for a in AGGREGATES.values() if takes[a.takes] and (is_dated or "days" not in a.sql)
    ]
    aggregate = pick(usable + [a for a in usable if a.decays])
    family = Family((aggregate.name,), (0,), field=pick(takes[aggregate.takes]))
    period = pick(["whole", "window", "decay", "decay"]) if is_dated else "whole"
    if period == "window":
        window = pick([Window(0.25 if aggregate.takes == "rows" else 7.0), Window(28.0, 7.0)])
        contrast = pick([None, Contrast()])
        return structs.replace(family, window=window, contrast=contrast)
    if period == "decay" and aggregate.decays:
        family = structs.replace(family, half_life=pick([0.0, 0.2, 20.0]))
    own = [
        name
        for name in graph.schema.tables[graph.target.name].numeric or ()
        if name in graph.target.columns
    ]
    if aggregate.name == "mean" and own and rng.random() < 0.4:
        return structs.replace(family, contrast=Contrast(Field(pick(own)), rng.random() < 0.5))
    if aggregate.name in ("sum", "mean") and plain and not family.field.part and rng.random() < 0.3:
        family = structs.replace(family, times=pick(plain))
    facets = vocabulary.facets(fields, 8) if aggregate.takes != "categories" else []
    facets = tuple(dict.fromkeys(pick(facets) for _ in range(rng.integers(3) if facets else 0)))
    if facets and (cells := vocabulary.common_cells(facets, 3)):
        return structs.replace(
            family, aggregates=family.aggregates * len(cells), cells=tuple(cells), facets=facets
        )
    return family


def random_map(rng, graph, dimension, count, outputs):
    pooler = Pooler(collect_bags(graph, dimension, np.arange(graph.target.size)))
    vocabulary = Vocabulary(pooler)
    families = tuple(random_family(rng, graph, dimension, vocabulary) for _ in range(count))
    return map_of(rng, graph, dimension, families, outputs)


def map_of(rng, graph, dimension, families, outputs):
    pooler = Pooler(collect_bags(graph, dimension, np.arange(graph.target.size)))
    terms, size = [], len(list_measures(families))
    for at, values in enumerate(pooler.pool(families).astype(float)):
        known = np.sort(values[values == values].tolist() or [0])
        low, high = known[len(known) // 20], known[-1 - len(known) // 20]
        ends = (low - 0.5, high + 0.5)[:: rng.choice([1, -1])]
        terms += [(at, *ends, rng.random()), (at, 0, 0, 1)]
    measures, *rest = np.array(terms).T.copy()
    concepts = np.array([(at, NO_TERM) for at in range(2 * size)] + [(0, 2 * size - 2)])
    by_concept, by_measure = rng.random(len(concepts)), np.ones(size)
    return TermMap(
        dimension,
        families,
        Terms(measures.astype(np.int64), *rest),
        concepts,
        rng.uniform(-1, 1, (len(concepts), outputs)),
        np.full(outputs, size**-0.5),
        by_concept,
        by_concept,
        by_measure,
        by_measure,
        np.zeros((size, 11)),
        by_measure / 2,
    )
