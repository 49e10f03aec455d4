"""Each function and operator gives the columns of R's model.matrix: see from_r.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbayes as jb
from jaxbayes.data.formulas import Design, Predictors, functions, grammar
from jaxbayes.results.saving import converter

FROM_R = dict(list(pd.read_csv(Path(__file__).with_name("from_r.csv")).groupby("formula")))
# Spellings that R lacks, each beside what R calls it.
ALIASES = {
    "C(dose)": "factor(dose)",
    "C(dose, Sum)": "C(factor(dose), contr.sum)",
    "C(site, Treatment('north'))": 'relevel(factor(site), "north")',
    "C(site, contr.treatment(base='north'))": 'relevel(factor(site), "north")',
    "C(dose, Treatment(20))": 'relevel(factor(dose), ref = "20")',
    "C(site, levels=['west', 'east', 'north'])": (
        'factor(site, levels = c("west", "east", "north"))'
    ),
    "center(age)": "scale(age, scale = FALSE)",
    "scale(age, scale = F)": "scale(age, scale = FALSE)",
    "maximum(age, bmi, 2 * dose) + minimum(age, 50, bmi)": (
        "pmax(age, bmi, 2 * dose) + pmin(age, 50, bmi)"
    ),
    "dplyr::if_else(age > 65, age - 65, 0)": "ifelse(age > 65, age - 65, 0)",
    "I(age > 40 && bmi < 30 || z > 1)": "I(age > 40 & bmi < 30 | z > 1)",
    "bs(age, knots=(45, 60), degree=1)": "bs(age, knots = c(45, 60), degree = 1)",
    "bs(age, None, [50], lower_bound=0, upper_bound=100)": (
        "bs(age, knots = 50, Boundary.knots = c(0, 100))"
    ),
    "0 + bs(age, 5, include_intercept=True)": "0 + bs(age, 5, intercept = TRUE)",
    "{age ** 2}": "I(age^2)",
    "ns(np.log(bmi), 2)": "ns(log(bmi), 2)",
}


@pytest.mark.filterwarnings("ignore:.*continued as a straight line")
@pytest.mark.parametrize("formula", [*FROM_R, *ALIASES])
def test_fitted_and_new_rows_get_the_columns_that_r_gives(formula, patients, learn, assert_sums):
    expected = FROM_R[ALIASES.get(formula, formula)]
    design, matrix = learn(formula, patients[:40])
    assert_sums(matrix, expected.fitted)
    if expected.new.notna().all():
        saved = converter().loads(converter().dumps(design), Design)
        assert_sums(saved.all_rows(patients[40:]), expected.new)


def test_every_function_and_operator_is_compared_with_r():
    nodes = [node for text in (*FROM_R, *ALIASES) for node in grammar.walk(grammar.parse(text))]
    called = {functions.function_name(node) for node in nodes if isinstance(node, grammar.Call)}
    named = {node.name for node in nodes if isinstance(node, grammar.Column)}
    assert functions.FUNCTIONS.keys() - called - named == {"cr"}
    used = {sign for node in nodes if isinstance(node, grammar.Chain) for sign in node.operators}
    assert used == grammar.BINDING.keys()


def test_cr_spans_the_natural_splines_on_its_knots(patients, learn):
    ours, natural = (
        learn(f"0 + {spline}", patients)[1]
        for spline in ("cr(age, knots = c(45, 60))", "ns(age, knots = c(45, 60), intercept = T)")
    )
    np.testing.assert_allclose(ours.sum(1), 1)
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, natural)[0], natural, atol=1e-12)
    centred = learn("0 + cr(age, df = 3, constraints = 'center')", patients)
    np.testing.assert_allclose(centred[1].mean(0), np.zeros(3), atol=1e-12)
    np.testing.assert_allclose(centred[0].all_rows(patients[:5]), centred[1][:5])


@pytest.mark.parametrize(
    "formula",
    [
        "I(age - mean(age)) + I(age / sd(age)) + I(age > median(age)) + I(bmi / max(bmi))",
        "cut(z, 3) + cut(bmi, quantile(bmi), include.lowest = TRUE)",
        "as.numeric(factor(dose)) + as.numeric(factor(site))",
    ],
)
def test_a_new_table_keeps_the_fitted_means_breaks_and_levels(formula, patients, learn):
    design, matrix = learn(formula, patients)
    np.testing.assert_array_equal(design.all_rows(patients[44:]), matrix[44:])


@pytest.mark.parametrize("spline", ["ns(age, 4)", "bs(age, df = 5)", "cr(age, df = 4)"])
def test_a_spline_goes_on_straight_beyond_its_range_with_a_note(spline, patients, learn):
    design = learn(spline, patients)[0]
    for end, outwards in ((patients.age.min(), -1), (patients.age.max(), 1)):
        ages = pd.DataFrame({"age": end + outwards * np.array([-1e-5, 0, 1, 20])})
        with pytest.warns(jb.FitWarning, match=r"In 2 of 4 rows, .*age.* straight line"):
            inside, last, near, far = design.all_rows(ages)
        np.testing.assert_allclose(near - last, (last - inside) / 1e-5, atol=1e-6)
        np.testing.assert_allclose(far - last, 20 * (near - last), atol=1e-12)


def test_a_heap_of_values_at_one_end_puts_no_knot_on_the_boundary(patients, learn):
    matrix = learn("ns(pmax(age, 55), 4)", patients)[1]
    assert np.linalg.matrix_rank(matrix) == 5


def test_weights_give_the_knots_and_centres_of_the_people(patients):
    formula, counts = "ns(age, 3) + scale(bmi) + I(z - mean(z))", patients.dose.to_numpy()
    weighted = Design.learn(formula, patients, weights=counts)[1]
    people = Design.learn(formula, patients.loc[patients.index.repeat(counts)])[1]
    np.testing.assert_allclose(weighted.repeat(counts, 0), people, atol=1e-12)


ROWS = pd.DataFrame(np.random.default_rng(0).integers(-3, 4, (30, 3)) * 1.0, columns=list("abc"))
# R's operators from the loosest to the tightest, written out apart from the parser's own table.
OPERATORS = [
    {"|": np.logical_or},
    {"&": np.logical_and},
    {">": np.greater, "<=": np.less_equal, "==": np.equal, "!=": np.not_equal},
    {"+": np.add, "-": np.subtract},
    {"*": np.multiply},
]
COMPARISON, NEGATION, POWER, ATOM = 2, 5, 6, 7


def bracketed(expression, loosest):
    text, binding, _ = expression
    return text if binding >= loosest else f"({text})"


@st.composite
def operations(draw, operands):
    """Give R's text with no spare bracket, how tightly that binds, and its value."""
    left, right = draw(operands), draw(operands)
    match draw(st.integers(0, ATOM)):
        case 5:
            return f"-{bracketed(left, NEGATION)}", NEGATION, -left[2]
        case 6:
            return f"{bracketed(left, ATOM)}^2", POWER, left[2] ** 2
        case 7:
            return f"pmax({left[0]}, a, {right[0]})", ATOM, np.max([left[2], ROWS.a, right[2]], 0)
        case binding:
            sign, function = draw(st.sampled_from(list(OPERATORS[binding].items())))
            first = bracketed(left, binding + 1 if binding == COMPARISON else binding)
            text = f"{first} {sign} {bracketed(right, binding + 1)}"
            return text, binding, function(left[2], right[2]).astype(float)


LEAVES = [(name, ATOM, ROWS[name].to_numpy()) for name in ROWS] + [("2", ATOM, np.full(30, 2.0))]


@settings(max_examples=100)
@given(st.recursive(st.sampled_from(LEAVES), operations, max_leaves=10))
def test_any_arithmetic_has_its_value_in_r_and_a_name_that_means_the_same(expression):
    design, matrix, _ = Design.learn(f"I(0 * a + ({expression[0]}))", ROWS)
    np.testing.assert_allclose(matrix[:, 1], expression[2])
    assert Predictors.parse(design.names[1]).factors[0].name == design.names[1]
    np.testing.assert_allclose(Design.learn(design.names[1], ROWS)[1], matrix)
