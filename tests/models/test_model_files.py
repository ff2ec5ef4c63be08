import cladeflow as cf
import numpy as np
import pytest
from cladeflow.models.files import build_model

EVERYTHING = """
model = "HiSSE"
states = ["H", "W"]
rates = "turnover"
richness = {H = 900, W = 400}
tie = ["extinction_fraction[*]", ["fossil_rate[H]", "fossil_rate[W]"]]
miscoding = true
fossils = {removal = "fit"}
new = {ratio = 2}
define = {"turnover[W/A]" = "ratio * turnover[H/A]"}
bound = {turnover = [0, 10], ratio = [1, inf]}
pulses.kpg.age = 66

[fix]
"transition[W->H]" = 0
survival.kpg = 0.25

[clades.rosids]
tips = ["Rosa_canina", "Vitis_vinifera"]
split = "turnover"
sampling = 0.3

[vary]
"turnover@rosids" = {epochs = [23, 66]}
"transition[H->W]" = {trend = "exponential", curve = "heat.csv"}
hidden_transition = {epochs = [5], values = [0.1, 0.2]}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, *states, **options):
        (tmp_path / "heat.csv").write_text("age,heat\n0,1\n500,9\n")
        (tmp_path / "model.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return cf.read_model(tmp_path / "model.toml", *states, **options)

    return read


def test_a_file_says_what_the_methods_say(read):
    expected = (
        cf.HiSSE(["H", "W"], rates="turnover", sampling=cf.Richness({"H": 900, "W": 400}))
        .tie("extinction_fraction[*]")
        .fix({"transition[W->H]": 0, "hidden_transition": cf.Steps([0, 5], [0.1, 0.2])})
        .bound({"turnover[*]": (0, 10)})
        .define("turnover[W/A]", "ratio * turnover[H/A]", new={"ratio": 2})
        .bound({"ratio": (1, None)})
        .split({"rosids": cf.Clade(["Rosa_canina", "Vitis_vinifera"])}, "turnover", sampling={"rosids": 0.3})
        .vary("turnover@rosids", cf.Epochs([23, 66]))
        .vary("transition[H->W]", cf.Trend("exponential", of=cf.Curve([0, 500], [1, 9])))
        .pulse("kpg", age=66, survival=0.25)
        .fossils(removal=None)
        .tie("fossil_rate[*]")
        .miscoding()
    )
    found = read(EVERYTHING)
    assert (found.names, found.samplings) == (expected.names, expected.samplings)
    assert [(each.lower, each.upper) for each in found.parameters] == [
        (each.lower, each.upper) for each in expected.parameters
    ]
    values = dict(zip(found.names, np.linspace(0.01, 0.2, len(found.names)), strict=True))
    first, second = (model.unsampled.substitute(values).at(30).values() for model in (found, expected))
    assert first == second


def test_the_caller_supplies_states_and_overrules_options(read):
    model = read('model = "bisse"\nsampling = 0.5\nnull = 4', lambda: ("a", "b"), sampling=0.25, reveal=None)
    assert (model.title, model.labels, model.sampling) == ("CID-4", ("a", "b"), (0.25, 0.25))


def test_models_by_name():
    assert build_model("CID-4", ["a", "b"], sampling=1) == cf.CID(["a", "b"], hidden=4, sampling=1)
    assert build_model("birth-death", pytest.fail, sampling=1) == cf.BirthDeath(sampling=1)
    assert len(build_model("geosse", lambda: ["A", "A+B", "C"], sampling=1).labels) == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[fix]\nbirth[a] = 1", "need quotes"),
        ("smapling = 1", "no option smapling"),
        ("hidden = 2", "no option hidden"),
        ("richness = 9", "not both"),
        ("fix = 3", "must be a dict"),
        ("tie = 3", "must be a list"),
        ('fix = {"birth[c]" = 1}', "matches no parameter"),
        ('fix = {"birth@x" = 1}', "matches no parameter"),
        ("[pulses.a]\nsurvival = 0.1", "needs age"),
        ("[clades.a]\ntip = []", "takes only"),
        ("vary.birth = {epochs = [1], trend = 'linear'}", "cannot vary by"),
        ("vary.birth = {trend = 'linear', curve = 'missing.csv'}", "missing.csv"),
        ("transitions = 3", "must be a list"),
        ("depends = 3", "must be a dict"),
    ],
)
def test_faults_name_the_file(read, text, message):
    with pytest.raises(cf.InputError, match=rf"model\.toml: .*{message}"):
        read(f'model = "BiSSE"\nstates = ["a", "b"]\nsampling = 1\n{text}')
