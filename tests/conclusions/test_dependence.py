import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import cladeflow as cf
import numpy as np
import pytest
from cladeflow.conclusions import neutral
from cladeflow.conclusions.clades import Clades
from cladeflow.data import TipData

BISSE = cf.BiSSE(["a", "b"], sampling=1)


def run(data, **options):
    return cf.dependence_test(
        data.tree, data.traits, **{"sampling": 1, "replicates": 39, "seed": 1} | options
    )


@pytest.fixture(scope="module")
def misleading(uneven):
    return run(uneven)


def test_a_real_effect_is_found(dependent):
    test = run(dependent)
    full, null = (cf.fit(model, dependent.tree, dependent.traits, seed=3) for model in (BISSE, BISSE.null(1)))
    assert test.statistic == pytest.approx(2 * (full.loglik - null.loglik), abs=0.01)
    assert test.p_value == 1 / 40 and "is tied to diversification" in repr(test)


def test_a_neutral_trait_that_fools_bisse_does_not_fool_the_test(misleading):
    assert misleading.naive_p_value < 0.01 and misleading.p_value > 0.1
    assert misleading.p_value == (1 + np.sum(misleading.neutral >= misleading.statistic - 0.01)) / 40
    assert "neutral traits often seem to matter" in repr(misleading)


def test_on_an_even_tree_neutral_ratios_are_about_chi_squared():
    data = cf.simulate(cf.Process(["a", "b"], birth=1, death=0.5, transitions=0.3), tips=150, seed=1)
    assert run(data, replicates=100).neutral.mean() == pytest.approx(2, abs=0.8)


def test_stopping_early_keeps_the_first_replicates(misleading, uneven):
    early = run(uneven, stop_after=3)
    assert early.exceedances == 3 and early.neutral[-1] > early.statistic
    assert np.array_equal(early.neutral, misleading.neutral[: early.replicates])
    assert early.p_value == 3 / early.replicates


def test_the_result_is_the_same_anywhere(misleading, uneven, tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        first = run(uneven, executor=pool, checkpoint=tmp_path / "run")
    # The pool is shut, so every result must come from the checkpoint.
    resumed = run(uneven, executor=pool, checkpoint=tmp_path / "run", seed=None)
    first.save(tmp_path / "saved")
    for copy in (resumed, cf.load(tmp_path / "saved"), pickle.loads(pickle.dumps(first))):
        assert np.array_equal(copy.neutral, misleading.neutral) and repr(copy) == repr(misleading)


def test_neutral_traits_resemble_the_real_one(misleading, monkeypatch):
    def errors():
        source, clades = neutral.NeutralTraits(misleading.null_fit), Clades(misleading.fit.tree)
        traits = [misleading.fit.data, *(source.draw(1, number) for number in range(30))]
        looks = np.array([(each.counts["a"], clades.changes(each.weights[each.kinds])) for each in traits])
        return np.abs(looks[1:] - looks[0]).mean(axis=0)

    matched = errors()
    monkeypatch.setattr(neutral, "CANDIDATES", 1)
    assert np.all(matched < errors() / 2)


def test_a_state_that_is_sampled_better_is_drawn_where_tips_are_dense(uneven, monkeypatch):
    monkeypatch.setattr(neutral, "CANDIDATES", 1)
    model = cf.BiSSE(["a", "b"], sampling={"a": 1, "b": 0.2}).null(1)
    model = model.fix({"birth": 1, "death": 0, "transition[*]": 20})
    source = neutral.NeutralTraits(cf.fit(model, uneven.tree, uneven.traits, seed=1))
    share = np.mean([source.draw(1, number).counts["a"] for number in range(20)]) / 120
    assert share == pytest.approx(1 / 1.2, abs=0.03)


def test_records_stay_as_vague_as_they_were():
    weights = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0.1, 0.7, 0.2]])
    real = TipData(("a", "b", "c"), np.arange(4, dtype=np.uint32), weights, np.arange(4) == 2)
    new = neutral.recorded_like(real, np.array([1, 2, 0, 2]))
    assert new.weights[new.kinds].tolist() == [[0, 1, 0], [0, 1, 1], [1, 1, 1], [0.1, 0.2, 0.7]]
    assert new.unknown[new.kinds].tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    "model",
    [
        cf.MuSSE(["a", "b", "c"], sampling=0.7, transitions="equal"),
        cf.GeoSSE(sampling=1),
        BISSE.fossils(),
        BISSE.pulse("crisis", 1).miscoding(),
    ],
    ids=["three states", "ranges", "fossils", "pulse and miscoding"],
)
def test_other_models_are_tested_against_their_own_null(model):
    values = {
        each.name: {"birth": 1, "probability": each.start}.get(each.kind, 0.3) for each in model.parameters
    }
    data = cf.simulate(model.process(values), age=4, size=(30, 60), seed=1)
    test = cf.dependence_test(data.tree, data.traits, model=model, replicates=5, seed=1)
    assert not test.failures and test.null_fit.names == model.null(1).names
    assert 0 < test.neutral.max() < 25


def test_a_model_of_ones_own_is_tested_against_ones_own_null(dependent):
    def free(slow=1.0, fast=1.0, change=0.3):
        return cf.Process(["a", "b"], birth=[slow, fast], transitions=change)

    def flat(birth=1.0, change=0.3):
        return free(birth, birth, change)

    own = run(dependent, model=free, null=flat, sampling=None, replicates=5)
    named = run(dependent, model=BISSE.fix({"death": 0}).tie("transition[*]"), sampling=None, replicates=5)
    assert own.statistic == pytest.approx(named.statistic, abs=0.01) and "too few" in repr(own)
    with pytest.raises(cf.InputError, match="is no null"):
        run(dependent, model=BISSE, null=free, sampling=None)


def test_a_neutral_continuous_trait_is_brownian():
    tree = cf.Tree.from_newick("((a:1,b:1):2,c:3);")
    model = cf.QuaSSE("constant", sampling=1, error=0.5).fix({"birth": 0.5, "death": 0, "diffusion": 2})
    source = neutral.NeutralValues(cf.fit(model, tree, {"a": 1.0, "b": 2.0, "c": 4.0}, seed=1))
    a, b, c = np.array([source.draw(1, number).values for number in range(2000)]).T
    assert [np.var(a - b), np.var(a - c)] == pytest.approx([2 * 2 + 0.5, 2 * 6 + 0.5], rel=0.1)


def test_a_test_without_a_question_is_refused(uneven):
    with pytest.raises(cf.InputError, match="nothing to test"):
        cf.dependence_test(uneven.tree, uneven.traits, model=BISSE.null(1))
    with pytest.raises(cf.InputError, match="can explain nothing"):
        cf.dependence_test(uneven.tree, dict.fromkeys(uneven.tree.tip_names, "a"), sampling=1)
    with pytest.raises(cf.InputError, match="sampling has no default"):
        cf.dependence_test(uneven.tree, uneven.traits)
