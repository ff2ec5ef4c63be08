"""Each family and each feature, in Python and in TOML, and all that a user does with a combination."""

import json
import math
import pickle
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cladeflow as cf
import numpy as np
import pytest
from commands import run

LIKE = "(((a:2,b:2):0.6,(c:2.5,d:2.5):0.1):0.4,(e:2.8,f:2.8):0.2);"
CURVE = "age,heat\n0,1\n0.8,0.2\n1.5,1.4\n2.4,0.5\n"
"""It ends where the tree is cut. Without a cut it gets one more row."""
OLDEST_AGE = 2.4
TWO_TRAITS = {"x": ["0", "1"], "y": ["0", "1"]}
RANGES = {"birth": (0.9, 1.3), "death": (0.2, 0.4), "slope": (-0.1, 0.1), "survival": (0.6, 0.8)}
"""True values by kind of parameter. Any other lies between 0.1 and 0.3."""


def traced(birth=1.0, death=0.3, ratio=1.0, q=0.2):
    splits = [("0/A", "0/A", "0/A", birth), ("0/B", "0/B", "1", birth * ratio), ("1", "1", "1", birth)]
    return cf.Process(["0/A", "0/B", "1"], ["0", "0", "1"], cladogenesis=splits, death=death, transitions=q)


def called_back(birth=1.0, death=0.3, q=0.2):
    return cf.Process(["0", "1"], birth=[birth, math.sqrt(birth)], death=death, transitions=q, sampling=0.8)


FAMILIES = {
    "BirthDeath": ("BirthDeath", {}),
    "Mk": ("Mk", {"states": ["0", "1"], "hidden": 2}),
    "BiSSEness": ("BiSSEness", {"states": ["0", "1"]}),
    "ClaSSE of two traits": ("ClaSSE", {"states": TWO_TRAITS, "events": [["00", "00", "01"]]}),
    "GeoSSE of three regions": ("GeoSSE", {"regions": ["A", "B", "C"]}),
    "GeoHiSSE": ("GeoHiSSE", {"regions": ["A", "B"]}),
    "main effects": ("MuSSE", {"states": TWO_TRAITS, "effects": "main", "transitions": "independent"}),
    "MuHiSSE": ("MuHiSSE", {"states": TWO_TRAITS, "transitions": "equal"}),
    "SecSSE": ("SecSSE", {"states": ["0", "1"], "dual": True}),
    "large": (
        "ClaSSE",
        {"states": [f"s{each}" for each in range(17)], "events": [["s0", "s0", "s1"]], "hidden": 2}
        | {"transitions": "ordered"}
        | {"depends": {"birth": "hidden", "death": "neither", "transition": "neither"}},
    ),
    "QuaSSE": ("QuaSSE", {"birth": "linear", "error": 0.3, "step": 0.4}),
    "QuaSSE with classes": ("QuaSSE", {"birth": "linear", "error": 0.3, "step": 0.4, "hidden": 2}),
    "QuaSSE with states": ("QuaSSE", {"birth": "linear", "error": 0.3, "step": 0.4, "states": ["0", "1"]}),
    "QuaSSE with jumps": ("QuaSSE", {"birth": "linear", "error": 0.3, "step": 0.4, "jumps": True}),
    "own": (traced, {}),
    "own, called back": (called_back, {}),
}  # fmt: skip
FEATURES = ("time", "environment", "extinction", "jump", "clades", "fossils", "miscoding", "oldest_age")
REFUSED = {
    **{("Mk", each): "needs speciation" for each in ("extinction", "fossils")},
    **{("BirthDeath", each): "needs an observed trait" for each in ("jump", "miscoding")},
    **{
        (family, each): "needs discrete states"
        for family in ("QuaSSE", "QuaSSE with classes", "QuaSSE with jumps")
        for each in ("jump", "miscoding")
    },
}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


@dataclass
class Combination:
    """Its files are written in the current folder."""

    family: str
    features: tuple[str, ...]
    table: dict = field(default_factory=dict)
    """What the model file says."""

    @cached_property
    def model(self):
        Path("curve.csv").write_text(CURVE + ("" if "oldest_age" in self.features else "3,1\n"))
        name, options = FAMILIES[self.family]
        if callable(name):
            self.table["model"] = name.__name__
            model = cf.Custom(name)
        else:
            options = options | ({} if name == "Mk" else {"sampling": 0.8})
            self.table |= {"model": name, **options}
            model = getattr(cf, name)(**options)
        first, second = ("transition[0->1]", "transition[1->0]") if model.is_mk else ("birth", "death")
        if self.family.startswith("QuaSSE"):
            second = "diffusion"
        for feature in self.features:
            model = self._with(model, feature, first, second)
        return model

    def _with(self, model, feature, first, second):
        def note(section, key, **entries):
            self.table.setdefault(section, {})[key] = entries

        match feature:
            case "time":
                note("vary", second, epochs=[1.1])
                return model.vary(second, cf.Epochs([1.1]))
            case "environment":
                note("vary", first, trend="exponential", curve="curve.csv")
                return model.vary(first, cf.Trend("exponential", cf.read_curve("curve.csv")))
            case "extinction":
                note("pulses", "crash", age=0.6)
                return model.pulse("crash", 0.6)
            case "jump":
                change = ["->".join(model.labels[:2])]
                note("pulses", "shock", age=1.3, transition=change)
                return model.pulse("shock", 1.3, transition=change)
            case "clades":
                sampling = {} if model.is_mk else {"sampling": 0.6}
                note("clades", "inner", tips=["a", "b"], split=second, **sampling)
                return model.split({"inner": ["a", "b"]}, second, sampling=sampling and {"inner": 0.6})
            case "fossils":
                self.table["fossils"] = {"depends": "neither", "removal": 0.3}
                return model.fossils(depends="neither", removal=0.3)
            case "miscoding":
                self.table["miscoding"] = True
                return model.miscoding()
        return model

    @cached_property
    def truth(self):
        random, parameters = np.random.default_rng(1), self.model.parameters
        kinds = (each.parts.rate if each.kind == "other" else each.kind for each in parameters)
        kinds = (
            "slope" if each.name.endswith("slope") else kind
            for each, kind in zip(parameters, kinds, strict=True)
        )
        x = np.array([random.uniform(*RANGES.get(kind, (0.1, 0.3))) for kind in kinds])
        return dict(zip(self.model.names, (x * (0.6 if "Geo" in self.family else 1)).tolist(), strict=True))

    @cached_property
    def root(self):
        return cf.Root(oldest_age=OLDEST_AGE if "oldest_age" in self.features else None)

    @cached_property
    def growth(self):
        """The options of the simulation, with paths for trees."""
        cut = {"oldest_age": OLDEST_AGE} if "oldest_age" in self.features else {}
        if not self.model.is_mk:
            Path("like.nwk").write_text(LIKE)
            return {"like": "like.nwk", "size": [16, 50], **cut}
        tree = cf.simulate(cf.Process(["x"], birth=1), age=3, tips=40, seed=1).tree
        Path("like.nwk").write_text(tree.to_newick().replace("t1:", "a:").replace("t2:", "b:"))
        return {"tree": "like.nwk", **cut}

    @cached_property
    def simulation(self):
        options = {
            key: cf.read_tree(each) if each == "like.nwk" else each for key, each in self.growth.items()
        }
        return cf.simulate(self.model.process(self.truth), **options, seed=1)

    @cached_property
    def likelihood(self):
        simulation = self.simulation
        model = self.model.with_clades(list(simulation.process.clades))
        traits = simulation.traits if model.has_trait else None
        return cf.Likelihood(model, simulation.tree, traits, root=self.root, threads=1)

    @cached_property
    def held(self):
        """All but two parameters, since a tiny tree cannot tell more apart."""
        return dict(list(self.truth.items())[2:])

    @cached_property
    def fit(self):
        known = self.likelihood
        model = known.model.fix(self.held)
        return cf.fit(model, known.tree, known.data, root=self.root, starts=1, seed=1, threads=1)

    def check_value(self):
        known, process, allowed = self.likelihood, self.simulation.process, 1e-9
        if "QuaSSE" in self.family:  # A model and a process each pick a grid, so both must be fine.
            known, allowed = known.on(model=known.model.with_family(step=None)), 2e-3
            process = known.model.process(self.truth)
        direct = cf.loglik(process, known.tree, known.data, root=self.root, threads=1)
        assert known(self.truth) == pytest.approx(direct, abs=allowed)
        assert math.isfinite(direct)

    def check_gradient(self):
        known = self.likelihood
        x = known.model.vector(self.truth)
        gradient = known.value_and_grad(x)[1]
        assert gradient.all()
        for step in 1e-5 * np.random.default_rng(1).normal(size=(2, len(x))):
            difference = (known(x + step) - known(x - step)) / 2
            assert gradient @ step == pytest.approx(difference, rel=1e-4, abs=1e-8)

    def check_fit(self):
        assert self.fit.converged
        assert self.fit.loglik > self.likelihood(self.truth) - 0.05 * ("QuaSSE" in self.family)
        assert self.fit.names[0] in repr(self.fit)

    def check_bootstrap(self):
        assert not self.fit.bootstrap(2, band=1, starts=1, seed=1, threads=1).failures

    def check_copies(self):
        own = FAMILIES[self.family][0]
        functions = {own.__name__: own} if own is called_back else None
        self.fit.save("fit.cladeflow")
        for copy in (pickle.loads(pickle.dumps(self.fit)), cf.load("fit.cladeflow", functions=functions)):
            assert copy.likelihood(copy.x) == pytest.approx(self.fit.loglik, abs=1e-9)
        self.simulation.save("simulation.cladeflow")
        for copy in (pickle.loads(pickle.dumps(self.simulation)), cf.load("simulation.cladeflow")):
            assert copy.tree.to_newick() == self.simulation.tree.to_newick()

    def check_commands(self):
        model, own = self.model, FAMILIES[self.family][0]
        script = f"--function own.py:{own.__name__}" if callable(own) else ""
        Path("own.py").write_text("from combining import called_back, traced")
        tables = self.table | {"parameters": self.truth, "simulate": self.growth}
        text = "".join(f"{key} = {toml(value)}\n" for key, value in tables.items())
        Path("truth.toml").write_text(text)
        run(f"simulate truth.toml {script} --seed 1 --threads 1 --overwrite")
        Path("model.toml").write_text(f"{text}fix = {toml(self.held)}")
        words = [
            "like.nwk" if model.is_mk else "tree.nwk",
            "traits.csv" if model.has_trait else "",
            "--clades clades.json" if model.clades and not model.is_mk else "",
            f"--oldest-age {OLDEST_AGE}" if self.root.oldest_age else "",
            f"--model model.toml {script} --starts 1 --seed 1 --threads 1 --intervals wald --json",
        ]
        printed = json.loads(run(f"fit {' '.join(words)} --save fit.cladeflow --overwrite").stdout)
        assert printed["loglik"] == pytest.approx(self.fit.loglik, abs=1e-3)
        if "QuaSSE" not in self.family:  # Its lattice takes a second to make.
            called = script if own is called_back else ""
            again = json.loads(run(f"simulate fit.cladeflow {called} --seed 1 --overwrite --json").stdout)
            assert again["replicates"][0]["root_age"] == pytest.approx(self.fit.tree.root_age)


CHECKS = [method for name, method in vars(Combination).items() if name.startswith("check_")]
