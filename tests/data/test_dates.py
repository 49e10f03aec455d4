import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb
from jaxbayes.cli.config import read_config

DIARY = jb.HierarchicalVAR(subject="who", time="date", series=["mood"])
CYCLES = jb.SkipTrack(subject="who", start="date")
MODELS = pytest.mark.parametrize(
    ("model", "step"), [(DIARY, 1), (CYCLES, 29)], ids=["var", "cycles"]
)


def dated(people, step):
    days = (people.time + np.arange(120) // 10) * step
    return people.assign(date=pd.Timestamp("2023-01-20") + pd.to_timedelta(days, "D"))


@MODELS
@pytest.mark.parametrize(
    "form",
    [
        "%Y%m%d",
        "%y%m%d",
        "%d%m%Y",
        "%Y%m%d093000",
        "%a %b %d 09:30:00 CET %Y",
        "%Y-%m-%d 00:00:00 Europe/Rome",
        "%d/%m/%Y 00:00",
        "%m/%d/%Y 09:30:00 PM",
        "%d%b%Y",
        "%d%b%Y:08:15:00",
        "%Y/%m/%d",
        "%d.%m.%y",
        "%A, %B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
    ],
)
def test_every_spelling_gives_the_same_dates(model, step, form, people, saved, assert_same_problem):
    clean = dated(people, step)
    path = saved(clean.assign(date=clean.date.dt.strftime(form)))
    assert_same_problem(model.prepare(path), model.prepare(clean))


@MODELS
@pytest.mark.parametrize("zone", ["Europe/London", "Asia/Kolkata", "America/New_York"])
def test_local_midnights_are_their_local_days(
    model, step, zone, people, saved, config, assert_same_problem
):
    clean = dated(people, step)
    clean["date"] += pd.Timedelta(days=45)
    local = clean.assign(date=clean.date.dt.tz_localize(zone))
    in_utc = [local.assign(date=local.date.dt.tz_convert("UTC"))] if "London" in zone else []
    for table in (local, read_config(config(model, saved(local))).table, *in_utc):
        assert_same_problem(model.prepare(table), model.prepare(clean))


@MODELS
@pytest.mark.parametrize(
    ("form", "code"), [("%Y%m%d", "99999999"), ("%Y%m%d", "0"), ("%Y-%m-%d", "9999-12-31")]
)
def test_a_code_among_dates_is_refused_by_row(model, step, form, code, people, saved):
    table = dated(people, step)
    path = saved(table.assign(date=table.date.dt.strftime(form).mask(table.index == 9, code)))
    with pytest.raises(jb.InputError, match=rf"'date' holds '{code}' \(row 10\)"):
        model.prepare(path)
    assert model.read(jb.read_table(path, missing={"date": code})).date.count() == 119


def test_months_are_not_taken_for_counts_across_a_new_year(people):
    months = pd.date_range("2022-08", periods=10, freq="MS").strftime("%Y%m").astype(int)
    with pytest.raises(jb.InputError, match="'date' seems to hold years with months"):
        DIARY.prepare(people.assign(date=np.tile(months, 12)))


def test_days_that_part_runs_are_ordered_as_dates(people, assert_same_problem):
    model = jb.HierarchicalVAR(subject="who", within="date", series=["mood"], detrend=True)
    clean = people.assign(
        date=pd.to_datetime(np.resize(["2023-01-31", "2023-02-01", "2023-02-03"], 120))
    )
    spelled = clean.assign(date=clean.date.dt.strftime("%d/%m/%Y"))
    assert_same_problem(model.prepare(spelled), model.prepare(clean))


def test_the_order_of_day_and_month_is_declared_or_remembered(people):
    new = pd.DataFrame({"who": "a", "date": ["01/02/2024"]})
    with pytest.raises(jb.InputError, match=r"day or its month first.*day_first"):
        CYCLES.read(new)
    assert CYCLES.read(jb.read_table(new, day_first=True)).date[0].month == 2
    table = dated(people, 29)
    fitted = CYCLES.prepare(table.assign(date=table.date.dt.strftime("%m/%d/%Y"))).model
    assert fitted.read_new(new).date[0].month == 1


def test_two_digit_years_may_come_first(people, assert_same_problem):
    clean = dated(people, 29)
    for form in ("%y-%m-%d", "%d-%m-%y"):
        spelled = clean.assign(date=clean.date.dt.strftime(form))
        assert_same_problem(CYCLES.prepare(spelled), CYCLES.prepare(clean))
