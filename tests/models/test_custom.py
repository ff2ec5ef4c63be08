"""The user's own functions, whether traced or called back."""

import math
import pickle

import cladeflow as cf
import numpy as np
import pytest

X = np.array([0.3, 0.4, 0.05])


def traced(base=0.2, effect=0.0, q=0.1):
    birth = [base, base * np.exp(effect)]
    return cf.Process([0, 1], birth=birth, death=cf.Steps([0, 4], [q, 2 * q]), transitions=q, sampling=0.8)


def opaque(base=0.2, effect=0.0, q=0.1):
    return traced(float(base), effect if math.isfinite(effect) else 0, q)


def named():
    model = cf.BiSSE(sampling=0.8).tie("transition[*]").vary("death", cf.Epochs([4]))
    model = model.define("death.epoch1", "transition[0->1]").define("death.epoch2", "2 * transition[0->1]")
    return model.define("birth[1]", "birth[0] * exp(effect)", new={"effect": 0})


@pytest.mark.parametrize("function", [traced, opaque])
def test_a_function_gives_what_the_named_model_does(function, tree, traits):
    value, gradient = cf.Likelihood(cf.Custom(function), tree, traits).value_and_grad(X)
    expected = cf.Likelihood(named(), tree, traits).value_and_grad(
        {"birth[0]": 0.3, "effect": 0.4, "transition": 0.05}
    )
    assert value == pytest.approx(expected[0], abs=1e-7)
    assert sorted(gradient) == pytest.approx(sorted(expected[1]), rel=1e-6)
    assert cf.loglik(cf.Custom(function).process(X), tree, traits) == pytest.approx(value, abs=1e-7)


def test_every_method_applies(tree, traits):
    def extended(function):
        model = cf.Custom(function).vary("base", cf.Epochs([2])).fix({"effect": 0.1}).miscoding()
        model = model.split({"few": tree.tip_names[:2]}, "q").pulse("p", age=3, transition=True, survival=0.5)
        return cf.Likelihood(model, tree, traits).value_and_grad(np.linspace(0.3, 0.1, 7))

    assert np.hstack(extended(opaque)) == pytest.approx(np.hstack(extended(traced)), rel=1e-6)


def test_starts_and_bounds():
    model = cf.Custom(
        lambda values: traced(**values), {"base": 0.5, "effect": 0, "q": 0.1}, bounds={"q": (0, 1)}
    )
    described = [(each.name, each.start, each.lower, each.upper) for each in model.parameters]
    assert described == [("base", 0.5, 0, np.inf), ("effect", 0, -np.inf, np.inf), ("q", 0.1, 0, 1)]
    assert pickle.loads(pickle.dumps(model)) == model


def test_only_a_function_that_is_called_back_is_needed_after_loading(tree, traits, tmp_path):
    expected = cf.Likelihood(cf.Custom(traced), tree, traits)(X)
    cf.Custom(traced).save(tmp_path / "traced")
    assert cf.Likelihood(cf.load(tmp_path / "traced"), tree, traits)(X) == expected
    cf.Custom(opaque).save(tmp_path / "opaque")
    with pytest.raises(cf.InputError, match="needs the Python function opaque"):
        cf.Likelihood(cf.load(tmp_path / "opaque"), tree, traits)(X)
    loaded = cf.load(tmp_path / "opaque", functions={"opaque": opaque})
    assert cf.Likelihood(loaded, tree, traits)(X) == pytest.approx(expected)


def test_a_rate_function_that_branches(tree):
    def step(age, young=0.1, old=0.1):
        return young if age < 3 else old

    model, x = cf.BirthDeath(sampling=0.5), [0.4, 0.2, 0.1]
    found = cf.Likelihood(model.vary("birth", step), tree).value_and_grad(x)
    expected = cf.Likelihood(model.vary("birth", cf.Epochs([3])), tree).value_and_grad(x)
    assert np.hstack(found) == pytest.approx(np.hstack(expected), rel=1e-6)


def test_refusals(tree):
    with pytest.raises(cf.InputError, match=r"must return a cf\.Process"):
        cf.Custom(lambda a=1: a)
    with pytest.raises(cf.InputError, match="no parameter b"):
        cf.Custom(traced, {"b": 1})
    model = cf.Custom(lambda a=1.0: cf.Process(["x"], birth=a, pulses=[cf.Pulse(a, 0.5)]))
    with pytest.raises(cf.InputError, match="same states, events and ages"):
        cf.Likelihood(model, tree)([2.0])
