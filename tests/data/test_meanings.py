"""What codes and labels mean: the event, no answer, and new values beside the fitted ones."""

import json

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pyreadstat
import pytest

import jaxbayes as jb
from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import Design
from jaxbayes.data.screening.codes import likely_codes
from jaxbayes.data.screening.spans import Span

OFTEN = dict(enumerate(["Never", "Rarely", "Sometimes", "Often", "Always"], 1))


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "died": rng.integers(0, 2, 400),
            "time": rng.integers(1, 6, 400),
            "age": rng.integers(18, 81, 400),
            "male": rng.integers(0, 2, 400),
            "often": rng.integers(1, 6, 400),
            "bmi": np.append(rng.lognormal(3.3, 0.2, 398), [67, 82]).round(1),
            "sbp": rng.normal(125, 16, 400).round(),
            "sleep": rng.binomial(12, 0.6, 400),
            "smoked": rng.choice([0, 0, 0, 10, 15, 20, 30, 40], 400),
        }
    )


@pytest.fixture
def labelled(tmp_path):
    def write(table, labels, kind="sav", **more):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        getattr(pyreadstat, f"write_{kind}")(table, str(path), variable_value_labels=labels, **more)
        return path

    return write


def rows(**columns):
    return pd.DataFrame({name: np.atleast_1d(own) for name, own in columns.items()})


@pytest.mark.parametrize("form", ["{}. {}", "{} = {}", "{} {}", "[{}] {}", "({}) {}", "{}-{}"])
def test_a_number_before_a_label_does_not_hide_the_event(cohort, labelled, form):
    def numbered(*texts):
        labels = {code: form.format(code, text) for code, text in enumerate(texts)}
        return labelled(cohort, {"died": labels})

    notes = jb.BinaryRegression("died ~ age").prepare(numbered("Yes", "No")).notes
    assert f"The event is died = {form.format(0, 'Yes')}." in notes
    model, path = {"event": "died", "features": ["age"]}, numbered("Died", "Alive")
    with pytest.raises(jb.InputError, match="Which is the event"):
        jb.DiscreteSurvival(**model).prepare(path)
    notes = jb.DiscreteSurvival(**model, event_value="died").prepare(path).notes
    assert f"died = {form.format(0, 'Died')} ({(cohort.died == 0).sum()})." in " ".join(notes)


@pytest.mark.parametrize(
    ("event", "other"),
    [
        ("Smoker", "Nonsmoker"),
        ("Affected", "Unaffected"),
        ("Responded", "Didn't respond"),
        ("Symptomatic", "Asymptomatic"),
        ("Relapse", "Remission"),
        ("Dead", "Still alive"),
    ],
)
def test_code_1_is_the_event_only_where_the_labels_agree(cohort, labelled, event, other):
    model = jb.BinaryRegression("died ~ age")
    notes = model.prepare(labelled(cohort, {"died": {0: other, 1: event}})).notes
    assert f"The event is died = {event}." in notes
    with pytest.raises(jb.InputError, match="Which is the event"):
        model.prepare(labelled(cohort, {"died": {0: event, 1: other}}))


@pytest.mark.parametrize("twin", ["Dead.", "Dead?", "De ad", "Daed", "Ded", "Died"])
def test_a_twin_of_the_event_is_never_censoring_unless_declared(cohort, twin):
    cohort["died"] = [twin] * 2 + ["Dead"] * 98 + ["Alive"] * 290 + ["Not dead"] * 10
    model = jb.DiscreteSurvival(event="died", event_value="Dead", features=["age"])
    with pytest.raises(jb.InputError, match=r"'died' holds .* \(rows 1, 2\), which is much like"):
        model.prepare(cohort)
    assert (
        f"The event is died = Dead (98). Taken as censoring: Alive (290), Not dead (10), "
        f"{twin} (2)."
    ) in model.prepare(jb.read_table(cohort, real={"died": [twin]})).notes


def test_a_fit_remembers_what_the_file_declared_missing(cohort, labelled, saved):
    declared = {
        "bmi": [0, {"lo": 88, "hi": float("inf")}],
        "sbp": [140],
        "often": [3],
        "site": ["X"],
    }
    path = labelled(cohort.assign(site="A"), {"often": OFTEN}, missing_ranges=declared)
    new = saved(rows(bmi=[999, 88, 0, 30], sbp=[140, 120, 120, 120], often=[1, 3, 1, 1]))
    for table in (path, jb.read_table(path)):
        read = jb.BinaryRegression("died ~ bmi + sbp + often").prepare(table).model.read_new(new)
        assert read.isna().sum().to_dict() == {"bmi": 3, "sbp": 1, "often": 1}


def test_a_fit_remembers_the_labelled_gaps_of_stata(cohort, labelled, saved):
    cohort["age"] = cohort.age.astype(object).mask(cohort.index < 3, "a")
    path = labelled(cohort, {"age": {"a": "Withheld"}}, "dta", missing_user_values={"age": ["a"]})
    fitted = jb.BinaryRegression("died ~ age").prepare(path).model
    assert fitted.read_new(saved(rows(age=[".a", "Withheld", "50"]))).age.count() == 1


@pytest.mark.parametrize(
    "model",
    [
        jb.BinaryRegression("died ~ age + male + often + bmi + sbp + sleep + smoked"),
        jb.GaussianGraph(),
        jb.DiscreteSurvival(event="died", adjust="~ bmi", top_variance=5),
    ],
    ids=["regression", "graph", "survival"],
)
def test_one_new_patient_is_judged_against_the_fitted_columns(model, cohort):
    fitted, patient = model.prepare(cohort).model, cohort.head(1)
    codes = {"bmi": [999, 0], "sbp": [-99, 888, -1], "age": [-1, 200], "often": [9], "smoked": [-1]}
    for name, own in codes.items():
        for code in own:
            with pytest.raises(jb.InputError, match=rf"'{name}' holds '{code}' \(row 1\)"):
                fitted.read_new(patient.assign(**{name: code}))
    fitted.read_new(jb.read_table(patient.assign(bmi=999), real={"bmi": [999]}))
    fitted.read_new(patient.assign(age=99, bmi=88, sbp=300, sleep=0, smoked=99, often=6))


def test_a_value_that_was_fitted_is_never_refused_later(cohort):
    cohort["cost"] = [999, 700, *range(2, 400)]
    fitted = jb.BinaryRegression("died ~ cost").prepare(cohort).model
    for new in (cohort.head(1), cohort.head(40).drop(1)):
        assert fitted.read_new(new).cost[0] == 999


def test_spans_hold_every_value_and_are_small():
    table = pd.DataFrame(np.random.default_rng(0).standard_t(2, (60, 5000))).add_prefix("x")
    packed = Span.of(table, list(table)).packed()
    span = Span.unpacked(packed)
    assert (span.low < table.min()).all() and (span.high > table.max()).all()
    assert len(packed) < 8 * 5000


def line(x, y=None):
    slope = numpyro.sample("slope", dist.Normal())
    with numpyro.plate("rows", len(x)):
        numpyro.sample("y", dist.Normal(slope * x), obs=y)


def test_an_own_model_checks_a_table_and_remembers_its_reading():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    model, coded = jb.NumPyroModel(line), table.assign(y=table.y.mask(table.index < 10, -999))
    with pytest.raises(jb.InputError, match="'y' holds '-999'"):
        model.prepare(model.read(coded))
    assert not model.prepare(model.read(dict(coded.items()))).model.reading
    fitted = model.prepare(model.read(jb.read_table(table, missing=[-999]))).model
    fitted = model.restore(json.loads(json.dumps(fitted.arguments())), line)
    assert np.isnan(fitted.read_new(rows(x=[-999, 1]))[1]["x"]).tolist() == [True, False]
    with pytest.raises(jb.InputError, match="'x' holds '999'"):
        fitted.read_new(rows(x=999))
    assert fitted.read_new({"x": np.array([-999])})[1]["x"] == -999


@pytest.mark.parametrize(
    "label",
    [
        "Not sure",
        "Unsure",
        "Does not apply",
        "DK/NA",
        "6. Skipped",
        "Can’t say",
        "No opinion",
        "Weiß nicht",
    ],
)
def test_no_answer_is_never_the_top_of_a_scale(cohort, labelled, label):
    model = jb.CopulaGraph(columns=["often", "age"])
    cohort.loc[:29, "often"] = 6
    labels = dict(enumerate(["None", "Mild", "Moderate", "Bad", "Severe", label], 1))
    path = labelled(cohort, {"often": labels})
    categories = pd.Categorical.from_codes(cohort.often - 1, labels.values(), ordered=True)
    for table in (path, cohort.assign(often=categories)):
        with pytest.raises(jb.InputError, match=f"'often' holds .{label}"):
            model.prepare(table)


def test_a_label_is_judged_by_its_place_on_the_scale(cohort, labelled):
    model = jb.CopulaGraph(columns=["often", "age"])
    sure = ["Not sure", "A little sure", "Fairly sure", "Sure", "Very sure"]
    for labels in (OFTEN | {3: "Not sure"}, dict(enumerate(sure, 1))):
        facts = model.prepare(labelled(cohort, {"often": labels})).facts
        assert facts.categories["often"] == list(labels.values())
    with pytest.raises(jb.InputError, match="'often' holds 'I have no partner'"):
        model.prepare(labelled(cohort, {"often": OFTEN | {4: "Always", 5: "I have no partner"}}))


@pytest.mark.parametrize(
    "model", [jb.BinaryRegression("died ~ I(often)"), jb.GaussianGraph(columns=["often", "age"])]
)
def test_new_codes_go_by_their_labels(model, cohort, labelled):
    fitted = model.prepare(labelled(cohort, {"often": OFTEN})).model
    turned = cohort.assign(often=6 - cohort.often)
    path = labelled(turned, {"often": {6 - code: text.upper() for code, text in OFTEN.items()}})
    for table in (path, jb.read_table(path), fitted.read(path)):
        assert fitted.read_new(table).often.tolist() == cohort.often.tolist()
    with pytest.raises(jb.InputError, match="'often' has other value labels"):
        fitted.read_new(labelled(turned, {"often": {1: "Always", 5: "Never"}}))


@pytest.mark.parametrize(
    ("name", "code", "times"),
    [
        *(("sbp", code, 1) for code in (32767, 888, 777, -7)),
        *(("sleep", code, 1) for code in (77, 88, 97)),
        *[("sbp", 0, 8), ("bmi", 0, 8), ("bmi", 99.9, 6), ("male", -1, 3), ("male", 9, 1)],
    ],
)
def test_codes_that_stand_out_in_a_cohort_are_found(cohort, name, code, times):
    cohort.loc[: times - 1, name] = code
    assert likely_codes(cohort, dict.fromkeys(cohort, Kind.NUMBER)) == {name: [str(code)]}


@pytest.mark.parametrize("name", ["AgeYrs", "age1", "RIDAGEYR", "wageyr", "stage1", "AgeMonths"])
def test_an_age_is_known_by_its_name(name):
    found = likely_codes(rows(**{name: range(-1, 80)}), {name: Kind.NUMBER})
    assert bool(found) == (name in ("AgeYrs", "age1", "RIDAGEYR"))


@pytest.mark.parametrize("kind", ["sav", "dta"])
@pytest.mark.parametrize(
    "text",
    [
        'factor(male, levels=c(0,1), labels=c("f","m"))',
        "factor(often, levels=5:1)",
        "C(often, Treatment(3))",
        "factor(often):age + I(often == 4)",
    ],
)
def test_codes_name_the_levels_of_a_labelled_column(cohort, labelled, kind, text):
    model = jb.BinaryRegression(f"died ~ {text}")
    path = labelled(cohort, {"often": OFTEN, "male": {0: "Female", 1: "Male"}}, kind)
    problem, expected = model.prepare(path), Design.learn(text, model.read(cohort))[1]
    design, matrix, _ = Design.learn(text, problem.table)
    np.testing.assert_array_equal(matrix, expected)
    np.testing.assert_array_equal(design.all_rows(problem.model.read_new(cohort[:2])), expected[:2])
