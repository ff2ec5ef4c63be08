import math

import cladeflow as cf
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import chi2

DROP = chi2.ppf(0.95, 1) / 2


def test_pure_birth_profile_has_its_closed_form(small):
    fit = cf.fit(cf.BirthDeath(sampling=1).fix({"death": 0}), small.tree, seed=1)
    events = small.tree.n_tips - 2
    rate = events / small.tree.lengths[:-1].sum()

    def fall(value):
        return events * (value / rate - 1 - np.log(value / rate))

    ends = [brentq(lambda value: fall(value) - DROP, *side) for side in ((rate / 9, rate), (rate, 9 * rate))]
    found = fit.intervals({"birth": "birth", "wait": "1 / birth", "held": "death"}, method="profile")
    assert list(found.loc["birth"]) == pytest.approx([rate, *ends], rel=1e-4)
    assert list(found.loc["wait"]) == pytest.approx([1 / rate, 1 / ends[1], 1 / ends[0]], rel=1e-4)
    assert list(found.loc["held"]) == [0, 0, 0]
    curve = fit.profile("birth", points=11)
    assert len(curve) == 11 and curve.value.is_monotonic_increasing
    assert list(curve.loglik) == pytest.approx(list(fit.loglik - fall(curve.value)), abs=1e-5)


def test_profile_ends_match_fits_with_the_parameter_fixed(bisse, small, small_fit):
    intervals = small_fit.intervals()
    assert intervals.attrs["method"] == "profile"
    for name, row in intervals.iterrows():
        for end in (row.lower, row.upper):
            fall = small_fit.loglik - cf.fit(bisse.fix({name: end}), small.tree, small.traits, seed=1).loglik
            assert fall < DROP if end == 0 else fall == pytest.approx(DROP, abs=0.01)


def test_profile_of_a_difference_matches_a_model_written_in_it(bisse, small, small_fit):
    row = small_fit.intervals("net_diversification[b] - net_diversification[a]").iloc[0]
    for end in (row.lower, row.upper):
        model = bisse.define("birth[b]", f"birth[a] - death[a] + death[b] + {end}")
        fall = small_fit.loglik - cf.fit(model, small.tree, small.traits, seed=1).loglik
        assert fall == pytest.approx(DROP, abs=0.01)


def test_wald_and_profile_agree_on_a_large_tree(bisse, large):
    fit = cf.fit(bisse, large.tree, large.tip_data, starts=1)
    asked = [*fit.names, "turnover[a]", "birth[b] / birth[a]"]
    wald, profile = fit.intervals(asked, method="wald"), fit.intervals(asked)
    assert (fit.intervals().attrs["method"], profile.attrs["method"]) == ("wald", "profile")
    assert (wald - profile).abs().div(profile.upper - profile.lower, axis=0).max(axis=None) < 0.05


def test_covariance_is_the_inverse_curvature(bisse, large):
    fit = cf.fit(bisse, large.tree, large.tip_data, starts=1)
    steps = np.diag(1e-5 * fit.x)
    slopes = [
        fit.likelihood.value_and_grad(fit.x - step)[1] - fit.likelihood.value_and_grad(fit.x + step)[1]
        for step in steps
    ]
    assert fit.covariance.to_numpy() == pytest.approx(
        np.linalg.inv(slopes / (2e-5 * fit.x[:, None])), rel=2e-3
    )


def test_at_a_bound_both_kinds_start_there_and_nearly_agree():
    tree = cf.simulate(
        cf.Process(["x"], birth=lambda age: 1 + 0.05 * age), age=5.5, size=(300, 900), seed=1
    ).tree
    fit = cf.fit(cf.BirthDeath(sampling=1), tree, seed=1)
    assert fit.at_bound == ("death",) and not fit.unidentified
    wald, profile = (fit.intervals(method=method) for method in ("wald", "profile"))
    assert wald.lower["death"] == profile.lower["death"] == 0
    assert list(wald.upper) == pytest.approx(list(profile.upper), rel=0.1)


def test_a_ridge_is_not_identified_but_its_product_is(small):
    def product(first=1.0, second=0.5, death=0.1):
        return cf.Process(["x"], birth=first * second, death=death, sampling=0.8)

    fit = cf.fit(product, small.tree, seed=1)
    assert fit.unidentified == ("first", "second")
    assert "not identified" in repr(fit)
    assert fit.intervals("first", method="wald").upper.item() == math.inf
    assert fit.intervals("first").upper.item() > 1e4
    plain = cf.fit(cf.BirthDeath(sampling=0.8), small.tree, seed=1).intervals(method="profile")
    assert fit.intervals(["first * second", "death"]).to_numpy() == pytest.approx(plain.to_numpy(), rel=0.01)


def test_a_saturated_trait_has_an_open_interval(small):
    sisters_together = np.argsort(small.tree.parents[: small.tree.n_tips])
    traits = {small.tree.tip_name(tip): "ab"[number % 2] for number, tip in enumerate(sisters_together)}
    fit = cf.fit(cf.Mk(["a", "b"], transitions="equal"), small.tree, traits, seed=1)
    assert fit.converged and "saturated" in " ".join(fit.notes)
    for method in ("wald", "profile"):
        assert fit.intervals(method=method).upper.item() == math.inf
    assert 0 < fit.intervals().lower.item() < fit.x[0]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"quantities": "birth"}, "could be any of"),
        ({"quantities": "brith[a]"}, "matches no parameter"),
        ({"quantities": "birth[a] * age"}, "depends on age"),
        ({"quantities": "__import__('os')"}, "Cannot read"),
        ({"level": 95}, "between 0 and 1"),
        ({"method": "exact"}, "method"),
    ],
)
def test_bad_requests(keywords, message, small_fit):
    with pytest.raises(cf.InputError, match=message):
        small_fit.intervals(**keywords)


@pytest.fixture(scope="module")
def two_optima():
    """Its second optimum is 0.9 lower, with no change from a to b. The first has no death in a."""
    model = cf.BiSSE(["a", "b"], sampling=0.7)
    process = model.process({"birth[a]": 1, "birth[b]": 2, "death": 0.3, "transition": 0.3})
    data = cf.simulate(process, tips=60, seed=1)
    return cf.fit(model, data.tree, data.traits, seed=1, threads=1)


def fall(fit, model):
    return fit.loglik - cf.fit(model, fit.tree, fit.data, seed=1, threads=1).loglik


def test_a_profile_takes_in_a_second_optimum(two_optima):
    fit, name = two_optima, "transition[a->b]"
    assert 0.5 < fall(fit, fit.model.fix({name: 0})) < DROP
    assert fit.intervals(name).loc[name, "lower"] == 0
    value, loglik = fit.profile(name, points=9).iloc[1]
    assert fit.loglik - loglik == pytest.approx(fall(fit, fit.model.fix({name: value})), abs=0.01)


def test_a_ratio_to_a_rate_of_zero_has_a_lower_end(two_optima):
    estimate, lower, upper = two_optima.intervals("birth[a] / death[a]").iloc[0]
    assert estimate == upper == math.inf
    held = two_optima.model.define("death[a]", f"birth[a] / {lower}")
    assert fall(two_optima, held) == pytest.approx(DROP, abs=0.02)


def test_two_tips_rule_out_no_rate_of_speciation(bisse):
    fit = cf.fit(bisse, cf.Tree.from_newick("(x:1,y:1);"), {"x": "a", "y": "b"}, seed=1)
    intervals = fit.intervals()
    assert intervals["lower"].filter(like="birth").tolist() == [0, 0]
    assert (intervals["upper"] > 1).all()
