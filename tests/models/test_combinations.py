"""Each family, with every feature that has a meaning for it at once, goes through all that a user does."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from math import exp
from multiprocessing import get_context
from pathlib import Path

import cladeflow as cf
import pytest
from combining import CHECKS, FAMILIES, FEATURES, REFUSED, Combination
from commands import run

FEWER = {
    "QuaSSE": ("time", "clades", "oldest_age"),
    "QuaSSE with classes": ("extinction", "fossils"),
    "QuaSSE with states": ("miscoding",),
    "QuaSSE with jumps": ("fossils",),
    "own, called back": ("extinction", "jump", "clades", "fossils", "miscoding"),
}
"""With every feature, these take too long."""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_with_its_features(family):
    features = tuple(each for each in FEWER.get(family, FEATURES) if (family, each) not in REFUSED)
    combination = Combination(family, features)
    for check in CHECKS:
        check(combination)


@pytest.mark.parametrize(("family", "feature"), REFUSED)
def test_what_has_no_meaning_is_refused_with_the_reason(family, feature):
    with pytest.raises(cf.InputError, match=REFUSED[family, feature]):
        _ = Combination(family, (feature,)).model


WITH_LAMBDAS = {
    "traced trend": cf.BiSSE(sampling=1).vary("birth", lambda age, a=0.3, b=0.1: a + b / (1 + age)),
    "trend": cf.BiSSE(sampling=1).vary("birth", lambda age, a=0.3: a * exp(-0.01 * age)),
    "own": cf.Custom(lambda a=0.3: cf.Process(["0", "1"], birth=exp(a) - 1, transitions=0.1)),
    "process": cf.Custom(cf.Process(["0", "1"], birth=lambda age: exp(-age) + 0.1, transitions=0.1)),
    "response": cf.QuaSSE(lambda x, a=0.3: a * exp(-abs(x) / 9), sampling=1, error=0.3, step=0.5),
}


@pytest.mark.parametrize("model", WITH_LAMBDAS.values(), ids=WITH_LAMBDAS)
def test_a_model_with_a_lambda_pickles(model, tree, traits):
    if isinstance(model, cf.QuaSSE):
        traits = {name: number % 3 for number, name in enumerate(tree.tip_names)}
    likelihood = cf.Likelihood(model, tree, traits)
    x = [0.2] * len(model.names)
    assert pickle.loads(pickle.dumps(model)) == model
    assert pickle.loads(pickle.dumps(likelihood))(x) == likelihood(x)
    assert cf.loglik(pickle.loads(pickle.dumps(model.process(x))), tree, traits) == pytest.approx(
        likelihood(x), abs=0.5 if isinstance(model, cf.QuaSSE) else 1e-9
    )


def test_a_lambda_gives_one_fit_on_threads_in_processes_and_from_a_file(tree, traits):
    model = WITH_LAMBDAS["own"]
    fit = cf.fit(model, tree, traits, starts=2, seed=1, threads=2)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert cf.fit(model, tree, traits, starts=2, seed=1, executor=pool).params == fit.params
        assert pool.submit(cf.fit, model, tree, traits, starts=2, seed=1).result().params == fit.params
    fit.save("fit.cladeflow")
    loaded = cf.load("fit.cladeflow", functions={"<lambda>": model.family.function})
    assert loaded.likelihood(loaded.x) == pytest.approx(fit.loglik, abs=1e-9)


def test_own_functions_from_flags_and_from_a_model_file(tree):
    tree.write("tree.nwk")
    Path("own.py").write_text("def fading(age, base=0.1):\n    return base * (1 + 1 / (1 + age))")
    Path("model.toml").write_text('model = "bd"\nsampling = 1\nvary.birth.trend = "fading"')
    model = cf.BirthDeath(sampling=1).vary("birth", lambda age, base=0.1: base * (1 + 1 / (1 + age)))
    expected = f"lnL {cf.fit(model, tree, seed=1).loglik:.4f}"
    for words in ("--model model.toml", "--sampling 1 --trend birth=fading"):
        assert expected in run(f"fit tree.nwk {words} --function own.py:fading --seed 1").stdout
    assert "'fading'" in run("fit tree.nwk --model model.toml", status=2).stderr


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not JSON"), ("[]", "must be a dict"), ('{"a": ["t1"]}', "has no clade a")]
)
def test_a_faulty_file_of_clades(tree, text, message):
    tree.write("tree.nwk")
    Path("clades.json").write_text(text)
    assert message in run("fit tree.nwk --sampling 1 --clades clades.json", status=2).stderr
