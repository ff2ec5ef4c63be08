"""Each analysis on a small data set of each kind of model, checked by a route that shares none of its logic.

The tests take a quick selection of the cells, and `benches/analyses_by_model.py` takes them all.
"""

import json
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from commands import invoke
from scipy import special, stats

AGE = 3.0
ROOT = cf.Root("equal", "herr_als")
TRUTH = dict.fromkeys(["birth", "slow", "fast"], (0.9, 1.5)) | {
    "miscoding": (0.1, 0.1),
    "cladogenesis": (0, 0.2),
}
"""By rate. Any other lies between 0.2 and 0.4."""
CURVE = "age,value\n0,1\n0.8,0.2\n1.5,1.4\n9,0.5\n"
SCRIPT = """
import cladeflow as cf

def own(slow=1.0, fast=1.5, risk=0.3, change=0.4):
    return cf.Process(["a", "b"], birth=[slow, fast], death=risk, transitions=change, sampling=0.8)

def flat(birth=1.0, risk=0.3, change=0.4):
    return own(birth, birth, risk, change)
"""
AB = 'states = ["a", "b"]\nsampling = 0.8\n'
BISSE = f'model = "BiSSE"\n{AB}'
QUASSE = 'model = "QuaSSE"\nbirth = "linear"\nerror = 0.3\n'
FILES = {
    "BirthDeath": 'model = "BirthDeath"\nsampling = 0.8',
    "Mk": 'model = "Mk"\nstates = ["a", "b", "c"]',
    "BiSSE": BISSE,
    "MuSSE": 'model = "MuSSE"\nstates = ["a", "b", "c"]\nsampling = 0.8\ntransitions = "equal"',
    "HiSSE": f'model = "HiSSE"\n{AB}tie = ["death[*]"]',
    "ClaSSE": f'model = "ClaSSE"\n{AB}',
    "BiSSEness": f'model = "BiSSEness"\n{AB}',
    "GeoSSE": 'model = "GeoSSE"\nstates = ["A", "B"]\nsampling = 0.8',
    "GeoHiSSE": 'model = "GeoHiSSE"\nstates = ["A", "B"]\nsampling = 0.8\ntie = ["death[*]"]',
    "MuHiSSE": 'model = "MuHiSSE"\nstates = ["00", "01", "10", "11"]\nsampling = 0.8\n'
    'tie = ["death[*]", "transition[*]"]',
    "SecSSE": f'model = "SecSSE"\n{AB}dual = true\ntie = ["death[*]"]',
    "time": f"{BISSE}[vary]\nbirth = {{epochs = [1.0]}}",
    "environment": f'{BISSE}tie = ["birth[*].slope"]\n[vary]\n'
    'birth = {trend = "exponential", curve = "curve.csv"}',
    "pulses": f"{BISSE}[pulses.crash]\nage = 0.6\n[pulses.shock]\nage = 1.3\ntransition = true",
    "clades": f'{BISSE}[clades.inner]\ntips = CLADE\nsplit = ["birth"]',
    "fossils": f"{BISSE}fossils = true",
    "QuaSSE": f"{QUASSE}sampling = 0.8\nstep = 0.25",
    "QuaSSE with states": f'{QUASSE}{AB}step = 0.3\ntie = ["death[*]"]',
    "QuaSSE with jumps": f"{QUASSE}sampling = 0.8\nstep = 0.3\njumps = true",
    "miscoding": f"{BISSE}miscoding = true",
    "oldest_age": BISSE,
    "Custom": None,
}


@dataclass(frozen=True)
class Case:
    """A model and its data, as files in a folder and as what is read from them."""

    name: str
    folder: Path

    @cached_property
    def _drawn(self):
        (self.folder / "curve.csv").write_text(CURVE)
        (self.folder / "own.py").write_text(SCRIPT)
        text = FILES[self.name]
        model = self._read(BISSE if self.name == "clades" else text)
        random = np.random.default_rng(1)
        truth = {
            each.name: random.uniform(*TRUTH.get(each.parts.rate, (0.2, 0.4)))
            * (0.1 if each.kind == "slope" else 1)
            for each in model.parameters
        }
        if model.is_mk:
            tree = cf.simulate(cf.Process(["a"], birth=1), tips=40, seed=1).tree
            drawn = cf.simulate(model.process(truth), tree, seed=2)
        else:
            drawn = cf.simulate(model.process(truth), age=AGE, size=(45, 60), seed=1)
        if self.name == "clades":
            tree = drawn.tree
            pairs = ([tree.tip_names[0], name] for name in tree.tip_names[1:])
            tips = min(pairs, key=lambda pair: abs(int(tree.tip_counts()[tree.mrca(pair)]) - 20))
            model = self._read(text.replace("CLADE", json.dumps(tips)))
        drawn.tree.write(self.folder / "tree.nwk")
        if model.has_trait:
            drawn.traits.write(self.folder / "traits.csv", drawn.tree)
        return model

    def _read(self, text):
        if text is None:
            return cf.Custom(self.functions["own"])
        (self.folder / "model.toml").write_text(text)
        return cf.read_model(self.folder / "model.toml")

    @cached_property
    def functions(self):
        exec(SCRIPT, found := {})
        return found

    @property
    def model(self):
        return self._drawn

    @cached_property
    def root(self):
        return replace(ROOT, oldest_age=2.0) if self.name == "oldest_age" else ROOT

    @cached_property
    def data(self):
        has_trait = self.model.has_trait
        tree = cf.read_tree(self.folder / "tree.nwk")
        return tree, cf.read_traits(self.folder / "traits.csv") if has_trait else None

    @cached_property
    def run(self):
        return {"root": self.root, "seed": 1, "threads": 1}

    @cached_property
    def fit(self):
        return cf.fit(self.model, *self.data, starts=2, **self.run)

    @cached_property
    def inside(self):
        """A point near the estimates at which every event can happen."""
        fit, space = self.fit, self.fit.space
        step = 0.2 * np.minimum(fit.optimum.sizes, space.upper - space.lower)
        return np.clip(fit.x, space.lower + step, np.minimum(space.upper - step, 3))

    @property
    def is_discrete(self):
        return len(self.model.labels) > 1 and not self.is_continuous

    @property
    def is_continuous(self):
        return self.name.startswith("QuaSSE")

    def alone(self, name):
        """The pattern for this parameter and no other."""
        return name + "@background" * (self.name == "clades" and "@" not in name)

    def command(self, name, *more, tree="tree.nwk"):
        """What the command prints with --json. Status 1 says only that a short search fell short."""
        model = "own.py:own" if FILES[self.name] is None else "model.toml"
        table = [self.folder / "traits.csv"] * self.model.has_trait
        root = ["--root-weights", "equal", "--condition", "herr_als"]
        root += ["--oldest-age", self.root.oldest_age] * bool(self.root.oldest_age)
        words = [self.folder / tree, *table, "--model", self.folder / model, *root]
        return printed(name, *words, "--seed", 1, "--threads", 1, *more)


def printed(*words):
    result = invoke([*words, "--json"])
    if result.exit_code == 2:
        raise cf.InputError(result.output)
    return json.loads(result.stdout)


def states(case):
    """An unknown tip's chances are the likelihoods with each state filled in, and splits are all counted."""
    fit, params = case.fit, dict(zip(case.fit.names, case.inside, strict=True))
    history = cf.history(fit.model, fit.tree, fit.data, params=params, root=case.root, threads=1)
    assert "The data are small" in repr(history)
    if case.model.has_trait:
        tip, known = fit.tree.tip_names[0], case.data[1].to_frame(fit.tree).astype(object)

        def filled(cell):
            table = known.copy()
            table.iloc[0, 0] = cell
            return table

        def chances(values):
            logliks = [cf.loglik(process, fit.tree, filled(each), root=case.root) for each in values]
            return special.softmax(logliks)

        process = fit.model.process(params) if case.is_discrete else fit.process
        blind = cf.history(process, fit.tree, filled(None), root=case.root, threads=1)
        if case.is_continuous:
            mean, sd = blind.ancestral_values().iloc[0, :2]
            values = mean + np.hypot(sd, 0.3) * np.linspace(-4, 4, 11)
            assert chances(values) @ values == pytest.approx(mean, abs=0.02 * sd)
        else:
            found = blind.tip_states(hidden=False).loc[tip]
            wrong = params.get("miscoding", 0)
            assert (found + wrong * (1 - 2 * found)).tolist() == pytest.approx(chances(found.index), abs=1e-6)
    events = history.event_counts()
    by_branch = history.branch_event_counts().sum()
    assert by_branch.tolist() == pytest.approx(events["expected"].tolist(), rel=1e-5, abs=1e-6)
    if history.has_rates:
        tree = fit.tree
        ancestors = np.count_nonzero(tree.lengths[: tree.n_tips] == 0)
        splits = np.count_nonzero(tree.ages[tree.n_tips :] < (case.root.oldest_age or np.inf)) - ancestors
        assert events.query("event == 'speciation'")["expected"].sum() == pytest.approx(splits)
        assert (history.tip_rates["birth"].dropna() > 0).all()


def maps(case):
    """Drawn histories agree with the integrals."""
    fit, count = case.fit, 60 if case.is_continuous else 400
    params = dict(zip(fit.names, case.inside, strict=True))
    history = cf.history(fit.model, fit.tree, fit.data, params=params, root=case.root, threads=1)
    drawn, chances = history.stochastic_maps(count, seed=1), history.ancestral_states().clip(0, 1)
    assert "The data are small" in repr(drawn)
    excess = abs(drawn.frequencies - chances) - 5 * np.sqrt(chances * (1 - chances) / count)
    assert excess.max(axis=None) < 4 / count
    expected = history.event_counts().query("event == 'transition'")["expected"].sum()
    found = np.bincount(drawn.changes.query("event == 'transition'")["map"], minlength=count)
    assert abs(found.mean() - expected) <= 4 * found.std() / count**0.5


def intervals(case):
    """With a parameter held at the end of its profile interval, a new fit is lower by the right amount."""
    fit = case.fit
    wald = fit.intervals(method="wald")
    assert ((wald["lower"] <= wald["estimate"]) & (wald["estimate"] <= wald["upper"])).all()
    name = fit.names[np.argmax(np.where(fit.optimum.side, 0, np.abs(fit.x) / fit.quadratic.errors))]
    table = fit.intervals([name, f"2 * {name}"], method="profile", threads=1)
    assert table.iloc[1].tolist() == pytest.approx((2 * table.iloc[0]).tolist(), rel=0.02)
    each = fit.model.parameters[fit.names.index(name)]
    start = {other: value for other, value in zip(fit.names, fit.x, strict=True) if other != name}
    for end in table.loc[name, ["lower", "upper"]]:
        if each.lower < end < each.upper:
            model, expected = (
                case.model.fix({case.alone(name): end}),
                fit.loglik - stats.chi2.ppf(0.95, 1) / 2,
            )
            held = cf.fit(model, *case.data, start=start, starts=1, **case.run)
            if held.loglik < expected - 0.05:  # The profile may lie on a ridge that one start misses.
                held = cf.fit(model, *case.data, starts=24, **case.run)
            assert held.loglik == pytest.approx(expected, abs=0.05)


def comparison(case):
    """Each score is that of the fitted process, and no model fits worse than one that it holds."""
    models = [case.functions["flat"], case.model] if case.name == "Custom" else cf.standard_set(case.model)
    result = cf.compare(*case.data, models=models, starts=1, **case.run)
    table = result.table
    for name, fit in result.fits.items():
        loglik = cf.loglik(fit.process, *case.data, root=case.root)
        assert table.loc[name, "aic"] == pytest.approx(2 * len(fit.names) - 2 * loglik, abs=0.05)
    simplest = table["n_params"].idxmin()
    holders = {richer for simpler, richer in result.nestings if simpler == simplest}
    assert holders == {*table.index} - {simplest} or case.name == "Custom"
    assert all(result[richer].loglik > result[simpler].loglik - 0.01 for simpler, richer in result.nestings)
    if case.is_discrete:
        mean = sum(
            weight * result[name].ancestral_states(hidden=False) for name, weight in result.weights.items()
        )
        np.testing.assert_allclose(result.ancestral_states(), mean, atol=1e-9)
    assert "The data are small" in repr(result)


def dependence(case):
    """The statistic is that of two separate fits."""
    if case.name in ("BirthDeath", "Mk"):
        with pytest.raises(cf.InputError, match=r"needs traits|no diversification"):
            cf.dependence_test(*case.data, model=case.model)
        return
    null = case.functions["flat"] if case.name == "Custom" else None
    count = 1 if case.is_continuous else 3
    test = cf.dependence_test(*case.data, model=case.model, null=null, replicates=count, **case.run)
    full, flat = (cf.loglik(each.process, *case.data, root=case.root) for each in (test.fit, test.null_fit))
    assert -0.01 < test.statistic < 2 * (full - flat) + 0.05
    if len(case.model.family.hidden) == 1:
        assert test.statistic == pytest.approx(2 * (full - flat), abs=0.05)
    assert not test.failures and 0 < test.neutral.max() < 40
    assert "The data are small" in repr(test)


def adequacy(case):
    """Data that came from the model look like its replicates."""
    result = cf.adequacy(case.fit, 39, seed=1, threads=1)
    assert not result.failures and len(result.misfits) <= 1
    assert (result.replicates.std() > 0).all() and "The data are small" in repr(result)


def posterior(case):
    """With one parameter free, the draws match a quadrature of the likelihood and the prior."""
    fit = case.fit
    name, *others = fit.names
    model = fit.model.fix(dict(zip(map(case.alone, others), case.inside[1:], strict=True)))
    result = cf.sample(model, *case.data, chains=1, warmup=50, ess=50, max_steps=250, **case.run)
    draws = result.draws[name]
    grid = np.linspace(
        max(draws.min() - draws.std(), result.priors[name].lower), draws.max() + draws.std(), 41
    )[1:]
    weights = special.softmax(
        [result.likelihood([x]) for x in grid] + np.log(result.priors[name].density(grid))
    )
    mean = weights @ grid
    assert draws.mean() == pytest.approx(mean, abs=0.35 * draws.std())
    assert draws.std() == pytest.approx(np.sqrt(weights @ (grid - mean) ** 2), rel=0.3)
    assert "The data are small" in repr(result) + repr(result.history(draws=2))


def whole_posterior(case):
    """With all parameters free, the slope of the log density of their logarithms averages zero."""
    result = cf.sample(case.model, *case.data, chains=2, warmup=150, ess=100, max_steps=500, **case.run)
    draws = result.draws.to_numpy()[::4]
    slopes = np.array([result.likelihood.value_and_grad(x)[1] for x in draws])
    for values, slope, prior in zip(draws.T, slopes.T, result.priors.values(), strict=True):
        if prior.family == "lognormal" and prior.upper == np.inf and len(case.model.family.hidden) == 1:
            median, sigma = prior.arguments
            scores = values * slope - np.log(values / median) / sigma**2
            assert abs(scores.mean()) < 5 * scores.std() / len(scores) ** 0.5
    assert not result.diverges, result.divergence
    assert result.chains.worst()[1] < 1.1, result.chains.verdict()


def tree_sets(case):
    """A set of copies of the tree gives the tree's own results, and two copies that share all give twice."""
    fit, (tree, traits) = case.fit, case.data
    fits = cf.fit_trees(case.model, [tree, tree], traits, start=fit, starts=1, **case.run)
    assert fits.table["loglik"].tolist() == pytest.approx([fit.loglik] * 2, abs=0.02)
    pd.testing.assert_frame_equal(
        fits.branch_rates if not case.model.is_mk else fits.ancestral_states(),
        fit.branch_rates if not case.model.is_mk else fit.ancestral_states(),
        atol=0.02,
    )
    copies = dict.fromkeys(["one", "two"], cf.Likelihood(case.model, tree, traits, root=case.root))
    joint = cf.fit_jointly(copies, shared="*", starts=2, seed=1, threads=1)
    loglik = cf.loglik(joint.processes["one"], tree, traits, root=case.root)
    assert joint.loglik == pytest.approx(2 * loglik, abs=0.05)
    assert all("The data are small" in repr(each) for each in (fits, joint))


def plots(case):
    """Every plot of a fit draws."""
    from matplotlib import pyplot

    fit = case.fit
    drawn = [cf.plot.tree(fit), cf.plot.lineages(fit), cf.plot.estimates(fit.intervals(method="wald"))[0]]
    drawn += [cf.plot.tree(fit.stochastic_maps(1, seed=1), layout="fan"), cf.plot.profile(fit, fit.names[0])]
    if not case.model.is_mk:
        drawn += [cf.plot.tree(fit, "net", layout="fan"), cf.plot.rates_through_time(fit)]
    for ax in drawn:
        assert ax.has_data() and np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
    pyplot.close("all")


def commands(case):
    """Each command gives what Python gives."""
    saved, folder = case.folder / "fit.cladeflow", case.folder
    record = case.command("fit", "--starts", 2, "--intervals", "wald", "--save", saved, "--overwrite")
    assert record["loglik"] == pytest.approx(case.fit.loglik)
    record = printed("history", saved, "--maps", 2, "--out", folder / "history", "--overwrite")
    assert len(pd.read_csv(folder / "history" / "nodes.csv")) == case.fit.tree.n_nodes
    assert cf.read_tree(folder / "history" / "nodes.nex").n_tips == case.fit.n_tips and record["notes"]
    assert printed("plot", saved, "-o", folder / "tree.svg", "--overwrite")["kind"] == "tree"
    assert printed("adequacy", saved, "-n", 39, "--seed", 1)["statistics"]
    (folder / "two.nwk").write_text((folder / "tree.nwk").read_text() * 2)
    assert len(case.command("fit", "--starts", 1, "--all-trees", tree="two.nwk")["trees"]) == 2
    short = ["--chains", 1, "--warmup", 50, "--max-steps", 1]
    assert list(case.command("sample", *short)["params"]) == list(case.fit.names)


def report(case):
    """The command writes a page with every part, but for those that have no meaning."""
    page = case.folder / "report.html"
    rivals = ["--versus", case.folder / "own.py:flat"] * (case.name == "Custom")
    record = case.command("report", "-o", page, "--overwrite", "--starts", 1, "-n", 2, *rivals)
    assert set(record["missing"]) == ({"shifts"} if case.name == "fossils" else set()), record["missing"]
    assert page.read_text().count("<figure>") >= 5


CHECKS = {
    check.__name__: check
    for check in (
        *(states, maps, intervals, comparison, dependence, adequacy),
        *(posterior, whole_posterior, tree_sets, plots, commands, report),
    )
}


def check(name, case):
    """Searches and chains are kept short, so their warnings say nothing here."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cf.FitWarning)
        warnings.simplefilter("ignore", cf.ConvergenceWarning)
        CHECKS[name](case)
