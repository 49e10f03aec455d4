"""Each family's check notices a fault of the kind that it is meant for."""

import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from scipy.special import expit

import jaxbayes as jb

RNG = np.random.default_rng


def unusual(fit):
    table = fit.check()
    return set(table.index[table.unusual])


def test_a_normal_graph_of_skewed_items_is_found_out():
    model = jb.GaussianGraph()
    table = model.simulate(100, 4, seed=1).table
    fit = model.fit(table.assign(q2=np.exp((table.q2 - table.q2.mean()) / table.q2.std())), seed=1)
    assert "q2: skewness" in unusual(fit) and "q1: skewness" not in unusual(fit)
    assert fit.check().observed["q2: skewness"] == pytest.approx(fit.data.q2.skew(), rel=0.03)
    with pytest.raises(jb.InputError, match="cannot be simulated"):
        fit.check("prior")


def test_a_bend_in_a_regression_is_found_out_and_its_prior_is_wide():
    model = jb.BinaryRegression("y ~ a + b")
    table = model.simulate(300).table
    fit = model.fit(table.assign(y=1 * (RNG(0).random(300) < expit(2 * table.a**2 - 2))), seed=1)
    assert "y: share in the middle of a" in unusual(fit) and "y: share overall" not in unusual(fit)
    prior = fit.check("prior").loc["y: share overall"]
    assert prior.observed == fit.data.y.mean() and prior.low < 0.15 and prior.high > 0.85


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
def test_poisson_lengths_are_too_variable_for_regular_people():
    model = jb.PoissonSkipTrack()
    table = model.simulate(300).table
    regular = table.assign(length=(29 + RNG(0).normal(0, 1.5, len(table))).round())
    assert "Share within 2 days of the one before" in unusual(model.fit(regular, seed=1, draws=100))


def test_skiptracks_prior_has_a_median_near_30_days():
    model = jb.SkipTrack(mean="~ age + stress", regularity="~ age")
    median = model.fit(model.simulate(300).table, seed=1).check("prior").loc["Median length"]
    assert median.low < 15 < 25 < median["median"] < 90 < median.high


def test_hazards_that_cross_are_found_out():
    model = jb.DiscreteSurvival(cuts=[0.09, 0.32, 0.67, 1.7], id="patient", adjust="~ age")
    table = model.simulate(4000, 0, seed=3).table
    # Age matters early on, and not at all later.
    early = RNG(0).exponential(np.exp(-1.5 * table.age))
    time = np.where(early < 0.32, early, 0.32 + RNG(1).exponential(1, len(table)))
    fit = model.fit(table.assign(time=time, event=1), seed=1)
    assert {"Early events at high risk", "Late events at low risk"} <= unusual(fit)
    assert fit.check().observed["Events in interval 1"] == (time < 0.09).sum()
    assert fit.check("prior").high["Events in interval 1"] > 3000


def test_a_missing_lag_is_found_out():
    table = (
        jb.HierarchicalVAR(lags=2, subject_means=False)
        .simulate(60, 27, coef=[[[0.1]], [[0.55]]], coef_sd=0.03, seed=1)
        .table
    )
    found = unusual(jb.HierarchicalVAR(subject_means=False).fit(table, seed=1))
    assert "y1: correlation at lag 2" in found and "y1: skewness" not in found


def test_a_users_poisson_model_of_overdispersed_counts_is_found_out():
    def counts(y):
        numpyro.sample(
            "y", dist.Poisson(numpyro.sample("rate", dist.Gamma(2, 0.2))).expand(y.shape), obs=y
        )

    fit = jb.NumPyroModel(counts).fit({"y": RNG(0).negative_binomial(2, 0.2, 200)}, seed=1)
    assert "y: sd" in unusual(fit) and "y: mean" not in unusual(fit)
    prior = fit.check("prior").loc["y: mean"]
    assert prior.low < 3 and prior.high > 20
    assert len(fit.plot_check("prior").axes) == 4
