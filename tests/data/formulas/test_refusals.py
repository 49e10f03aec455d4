"""What would not mean what its writer expects, or could not be built, is refused with a mend."""

import re
import time

import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb


@pytest.mark.parametrize(
    ("predictors", "mend"),
    [
        ("age + age**2", "write I(age**2)"),
        ("age + age^2", "write I(age^2)"),
        ("age + log(age)^2", "write I(log(age)^2)"),
        ("age * age", "write I(age * age)"),
        ("age + age:age", "write I(age * age)"),
        ("age / 10", "write I(age / 10)"),
        ("2 * age", "write I(2 * age)"),
        ("age - 50", "write I(age - 50)"),
        ("(age - 50):sex", "For arithmetic, write I("),
        ("age - bmi", "write I(a - b)"),
        ("age %% 10", "write I(age %% 10)"),
        ("(age + bmi)^0.5", "needs a whole number"),
        ("sex + age > 65", "For arithmetic, write I("),
        ("(0 + age):sex", "write the 0 outside"),
        ("age + (1 | site)", "write factor(site)"),
        ("I(30 < age < 60)", "Join comparisons with &"),
        ("I(sex = 'm')", "To compare, write =="),
        ("I(age > 3 and z > 0)", "Write &."),
        ("I(age % 10)", "write %%"),
        ("I(age:bmi)", "Write *."),
        ("patients$age", "without its table"),
        ("body mass", "`backticks`"),
        ("max(age, 50)", "write pmax(age, 50)"),
        ("pmax(age, 50, na.rm = TRUE)", "Rows with a gap are left out first"),
        ("ifelse(age > 65, 1, NA)", "cannot make gaps with NA"),
        ("log(age, 2, 3)", "too many arguments"),
        ("ifelse(age > 65, 1)", "lacks its argument 'no'"),
        ("facter(dose)", "Did you mean factor()"),
        ("s(age)", "write ns(x, 4)"),
        ("rcs(age, 4)", "write ns(x, k - 1)"),
        ("offset(log(age))", "Offsets are not supported"),
        ("ns(age, df = 2.5)", "df must be"),
        ("ns(age, 3, knots = 50)", "not both"),
        ("ns(age, knots = 100)", "between the boundaries, 25 and 87"),
        ("poly(dose, 4)", "less than the number of distinct values"),
        ("poly(age, bmi)", "degree must be a constant"),
        ("log(poly(age, 2))", "cannot stand for a number"),
        ("C(site, contr.poly)", "Treatment(level) or Sum"),
        ("C(dose, contr.treatment(4))", "Write Treatment(level)"),
        ("C(site, Treatment('nort'))", "Did you mean 'north'"),
        ("relevel(factor(dose / 5), ref = 4)", "Quote the level"),
        ("factor(site, levels = c('east', 'west'))", "lack 'north'"),
        ("factor(site, labels = c('a', 'b'))", "one label for each"),
        ("cut(age, c(30, 60, 90))", "Begin them with -Inf"),
        ("cut(log(z), c(-Inf, 0, Inf))", "has no level in rows"),
        ("I(site == 'wset')", "Did you mean 'west'"),
        ("I(site > 'east')", "ordered(x, levels = c(...))"),
        ("I(site * 2)", "labels, and not numbers"),
        ("I(dose == c(5, 10))", "write %in%"),
        ("log('age')", "without quotes"),
        ("quantile(age)", "no value for each row"),
        ("dose %in% c(5, 10)", "write I(dose %in% c(5, 10))"),
        ("(age + 1)^2", "write I((age + 1)^2)"),
        ("factor(age > 0)", "one level throughout"),
    ],
)
def test_the_refusal_says_what_to_write(predictors, mend, patients):
    with pytest.raises(jb.InputError, match=re.escape(mend)):
        jb.BinaryRegression(f"y ~ {predictors}").prepare(patients)


@pytest.mark.parametrize(
    ("outcome", "mend"),
    [
        ("cbind(y, dose - y)", "`trials`"),
        ("Surv(age, y)", "DiscreteSurvival"),
        ("I(z > 0)", "event"),
    ],
)
def test_an_outcome_is_a_column(outcome, mend):
    with pytest.raises(jb.InputError, match=mend):
        jb.BinaryRegression(f"{outcome} ~ age")


def test_no_coefficient_is_lost_to_its_name(patients, learn):
    for formula, change in (
        ("site + `site[T.west]`", {"site[T.west]": patients.z}),
        ("log(age) + `log(age)`", {"log(age)": patients.z}),
        ("site", {"site": patients.site.replace({"west": "__west", "east": "East"})}),
    ):
        with pytest.raises(jb.InputError, match="Rename that column"):
            learn(formula, patients.assign(**change))


@pytest.fixture(scope="module")
def registry():
    rng, rows = np.random.default_rng(0), 50_000
    numbers = {f"x{at}": rng.normal(size=rows) for at in range(30)}
    flags = {"y": rng.integers(0, 2, rows), "n": rng.integers(1, 3, rows)}
    return pd.DataFrame(numbers | flags | {"id": rng.permutation(rows)})


@pytest.mark.parametrize(
    ("predictors", "message"),
    [
        ("poly(x0, 50):poly(x1, 50)", "2,500 of them from"),
        ("bs(x0, df = 100) * ns(x1, 100) * cr(x2, df = 100)", "too many coefficients"),
        (" * ".join(f"(x{at} + x{at + 10} + x{at + 20})" for at in range(10)), "too many terms"),
        (" : ".join(f"(x{at} + x{at + 10} + x{at + 20})" for at in range(10)), "too many terms"),
        (" * ".join(f"x{at}" for at in range(30)), "too many terms"),
        (".^99999999999", "too many terms"),
        (" : ".join(f"I(x{at} > 0)" for at in range(30)), "crosses too many factors"),
        (" + ".join(f"poly(x{at}, 100)" for at in range(30)), "too many coefficients"),
        ("C(id + 0)", "49,999 of them from"),
        ("factor(x0)", "49,999 of them from"),
        ("cut(x0, 10000)", "too many coefficients"),
        ("poly(x0, 10^9)", "at most 100"),
        ("I(x0 %in% 1:1e12)", "at most 10,000 steps"),
        ("log(" * 5000 + "x0" + ")" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_sizes_are_checked_before_anything_is_expanded(predictors, message, registry):
    began = time.process_time()
    with pytest.raises(jb.InputError, match=message):
        jb.BinaryRegression(f"y ~ {predictors}", weights="n").prepare(registry)
    assert time.process_time() - began < 3


def test_a_formula_is_never_run_as_python(patients, learn, monkeypatch):
    from formulaic.materializers import base

    monkeypatch.setattr(base, "stateful_eval", lambda *_, **__: pytest.fail("Code was run"))
    code = "__import__('os').getcwd()"
    design, matrix = learn(
        f"`{code}` + scale(`{code}`):site", patients.assign(**{code: patients.z})
    )
    assert design.names[1] == code and (matrix[:, 1] == patients.z).all()
