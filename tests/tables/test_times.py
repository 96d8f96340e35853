"""However a time is written, it is read as that time or the run stops."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mrfcm import Database, InputError
from mrfcm.cells.dates import to_times

DAYS = pd.date_range("2022-01-03", periods=200, freq="3D")
MOMENTS = DAYS + pd.to_timedelta(np.arange(200) * 397, "s")


def seconds(times):
    return (times - pd.Timestamp(0, tz=times.tz)).total_seconds().tolist()


def opened(columns, schema=None):
    loans = {"loan_id": range(200), "granted": DAYS.strftime("%Y-%m-%d")}
    return Database.open({"loans": loans, "calls": {"loan_id": range(200), **columns}}, schema)


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        *((DAYS.strftime(f), DAYS) for f in ("%d-%b-%y", "%d%b%y", "%d%m%Y", "%m%d%Y", "%d%m%y")),
        *(
            (MOMENTS.strftime(style), MOMENTS)
            for style in (
                "%d-%b-%y %I.%M.%S.000000 %p",
                "%Y-%m-%d-%H.%M.%S.000000",
                "%a %b %d %H:%M:%S UTC %Y",
                "%B %d, %Y at %I:%M:%S %p",
                "%Y%m%d%H%M%S",
            )
        ),
        (MOMENTS.strftime("%Y-%m-%d %H:%M:%S CET"), MOMENTS - pd.Timedelta("1h")),
        (MOMENTS.strftime("%Y-%m-%dT%H:%M:%S+01:00[Africa/Lagos]"), MOMENTS - pd.Timedelta("1h")),
        (MOMENTS.strftime("%Y-%m-%d %H:%M:%S Europe/Paris"), MOMENTS.tz_localize("Europe/Paris")),
        (MOMENTS.strftime("%Y-%m-%d %H:%M:%S America/Lima"), MOMENTS + pd.Timedelta("5h")),
        ((DAYS - pd.Timestamp("1899-12-30")).days, DAYS),
        (MOMENTS.to_julian_date(), MOMENTS),
        ((DAYS.to_julian_date() + 0.5).astype(int), DAYS),
        (MOMENTS.as_unit("us").astype("int64"), MOMENTS),
        (pa.array(DAYS.date).dictionary_encode(), DAYS),
        (pd.Categorical(DAYS.strftime("%Y-%m-%d")), DAYS),
    ],
)
def test_a_time_is_read_under_a_name_that_says_nothing(cells, meant):
    db = opened({"c2": cells})
    assert db.schema.tables["calls"].dates == ("c2",)
    assert db.tables["calls"].columns["c2"].values == pytest.approx(seconds(meant), abs=1e-3)


@pytest.mark.parametrize(
    "columns",
    [
        {"c2": MOMENTS.strftime("%Y-%m-%d %H:%M:%S XYZT")},
        {"c2": DAYS.strftime("%d Okt. %Y")},
        {"c2": DAYS.strftime("%G-W%V")},
        {"c2": DAYS.year, "c3": DAYS.month, "c4": DAYS.day},
        {"c2": DAYS.year, "x": np.sin(range(200)), "month": DAYS.strftime("%B")},
    ],
)
def test_a_time_that_cannot_be_read_stops_the_run_until_the_schema_answers(columns):
    with pytest.raises(InputError, match=r"calls\.c2.*time = false"):
        opened(columns).checked()
    assert opened(columns, {"tables": {"calls": {"time": False}}}).checked()


def test_amounts_of_the_size_of_serials_stay_numbers():
    db = opened({"salary": np.linspace(25_000, 58_000, 200).round(), "note": ["May 1st"] * 200})
    assert db.schema.tables["calls"].numeric == ("salary",)


def test_digits_alone_follow_the_stated_order_and_are_refused_without_it():
    columns = {"date": ["05042023", "01022023"] * 100}
    with pytest.raises(InputError, match="day or the month first"):
        opened(columns).checked()
    db = opened(columns, {"date_format": "mdy"})
    read = db.tables["calls"].columns["date"].values[:2]
    assert read.tolist() == to_times(["2023-05-04", "2023-01-02"]).tolist()
