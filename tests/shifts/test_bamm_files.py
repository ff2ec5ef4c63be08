import json
import os
import shutil
import subprocess
from dataclasses import replace

import cladeflow as cf
import numpy as np
import pandas as pd
import pytest
from cladeflow.data.preorder import Preorder
from cladeflow.shifts.bamm_input import read_control
from cladeflow.shifts.bamm_output import plain_names
from commands import invoke

TREE = "(((A:1,B:1):2,C:3):1,(D:2,E:2):2);"
SAMPLING = "0.9\nA\tleft\t0.5\nB left 0.5\nC  left  0.5\nD right 1\nE right 1"
CONTROL = """# Settings
modeltype = speciationextinction
treefile = tree.tre   # beside this file
useGlobalSamplingProbability = 0
sampleProbsFilename = sampling.txt
globalSamplingFraction = 1.0
poissonRatePrior = 0.5
lambdaInitPrior = 2
muInitPrior = 4
lambdaIsTimeVariablePrior = 0
updateRateLambdaShift = 0
seed = 7
outName = run
segLength = 0.02
combineExtinctionAtNodes = if_different
colour = blue
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"tree.tre": TREE, "sampling.txt": SAMPLING, "control.txt": CONTROL}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def run(*arguments):
    return invoke(["shifts", *arguments])


def test_a_control_file_runs_and_names_idle_keys(folder):
    result = run("control.txt", "--json", "--save", "saved")
    assert result.exit_code == 0, result.output
    for key in ("segLength", "combineExtinctionAtNodes", "colour (line 16)", "globalSamplingFraction"):
        assert key in result.stderr
    model = cf.load("saved").model
    assert (model.expected_shifts, model.prior.birth, model.prior.death, model.prior.trend) == (
        2,
        0.5,
        0.25,
        0,
    )
    assert json.loads(result.stdout)["shift_counts"][0]["prior"] == pytest.approx(1 / 3)
    assert list(pd.read_csv("run_mcmc_out.txt")) == [
        "generation",
        "N_shifts",
        "logPrior",
        "logLik",
        "eventRate",
        "acceptRate",
    ]
    assert "exists" in run("control.txt").stderr


def test_a_control_file_can_mix_constant_and_varying_regimes(folder):
    (folder / "control.txt").write_text(CONTROL.replace("= 0\nupdateRateLambdaShift = 0", "= 0.25"))
    assert "with chance 0.25" in run("control.txt", "--chains", "2").stdout
    assert (pd.read_csv("run_event_data.txt")["lambdashift"] != 0).mean() == pytest.approx(0.25, abs=0.05)


def test_merged_jobs_give_the_files_for_bammtools(folder):
    for seed in "12":
        run("control.txt", "--chains", "1", "--seed", seed, "--save", f"job{seed}", "--overwrite")
    invoke(["merge", "job1", "job2", "--save", "both"])
    assert "The data are small (5 tips" in run("both", "--out", "results").stdout
    assert len(pd.read_csv("results/mcmc_out.txt")) == 2 * min(len(cf.load(f"job{n}").draws) for n in "12")
    assert "Leave out --sampling" in run("both", "--sampling", "1").stderr


@pytest.mark.parametrize("method", ["classes", "regimes"])
def test_fossils_are_refused_with_the_reason(folder, method):
    (folder / "tree.tre").write_text(TREE.replace("C:3", "C:1"))
    assert "rate at which fossils are found" in run("tree.tre", "--sampling", "1", "--method", method).stderr


@pytest.mark.parametrize(
    ("newick", "advice"),
    [
        (TREE.replace("C:3", "C:1"), "If they are fossils, drop them: no model of rate shifts"),
        (TREE.replace("C:3", "C:4"), "these run past them: C. Mend or drop them.$"),
        ("((A:0,B:0):0,C:0);", "^Every branch has length 0, so the tree is undated. Date it first.$"),
    ],
)
def test_a_fault_of_dating_gets_its_own_advice(newick, advice):
    with pytest.raises(cf.InputError, match=advice) as caught:
        cf.rate_shifts(cf.Tree.from_newick(newick), sampling=1)
    assert ".fossils()" not in str(caught.value)
    assert ("fossil" in str(caught.value)) == ("fossil" in advice)


def test_jobs_share_a_folder_and_a_zipped_tree(folder):
    shutil.make_archive("tree", "zip", base_dir="tree.tre")
    for seed in "12":
        run("tree.zip", "--sampling", "1", "--chains", "1", "--seed", seed, "--save", f"job{seed}")
    assert "2 chains" in invoke(["merge", "job1", "job2"]).stdout


def test_a_tree_needs_its_sampling(folder):
    result = run("tree.tre")
    assert result.exit_code == 2 and "--sampling" in result.stderr


def test_no_output_replaces_the_sampling_file(folder):
    (folder / "control.txt").write_text(
        CONTROL.replace("outName = run", "overwrite = 1\nmcmcOutfile = sampling.txt")
    )
    assert "replace the input" in run("control.txt").stderr
    assert (
        run("tree.tre", "--sampling", "sampling.txt", "--save", "sampling.txt", "--overwrite").exit_code == 2
    )
    assert (folder / "sampling.txt").read_text() == SAMPLING


def test_one_tree_is_taken_from_several(folder):
    (folder / "set.tre").write_text(f"{TREE}\n((X:1,Y:1):1,Z:2);")
    assert "--tree-index" in run("set.tre", "--sampling", "1").stderr
    result = run("set.tre", "--sampling", "1", "--tree-index", "1", "--json")
    assert set(json.loads(result.stdout)["tip_rates"]) == {"X", "Y", "Z"}


@pytest.mark.filterwarnings("ignore::cladeflow.ConvergenceWarning")
def test_chains_that_did_not_converge_give_status_1_and_their_files(folder):
    assert run("control.txt", "--ess", "1e6", "--max-steps", "1").exit_code == 1
    assert (folder / "run_event_data.txt").exists()


def test_a_tree_gives_tables(folder):
    result = run("tree.tre", "--varying", "--sampling", "sampling.txt", "--out", "results", "--chains", "2")
    assert result.exit_code == 0, result.output
    assert "prior" in result.stdout and "Bayes factor" in result.stdout
    assert list(pd.read_csv("results/tip_rates.csv")["tip"]) == list("ABCDE")


def test_a_count_of_species_gives_the_fraction(folder):
    result = run(
        "tree.tre", "--richness", "20", "--chains", "1", "--sensitivity", "--json", "--save", "saved"
    )
    assert (cf.load("saved").model.fractions == 0.25).all()
    assert len({row["priors"] for row in json.loads(result.stdout)["sensitivity"]["shift_counts"]}) == 4
    assert "has 5 tips" in run("tree.tre", "--richness", "4", "--overwrite").stderr


def test_a_control_file_can_ask_for_the_prior(folder):
    (folder / "control.txt").write_text(CONTROL + "sampleFromPriorOnly = 1\nlambdaInitRootPrior = -1")
    result = run("control.txt", "--chains", "1")
    assert "from the prior alone" in result.stdout and "lambdaInitRootPrior" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_read_the_same(folder, encoding):
    clean = read_control("control.txt")
    for name, text in {"sampling.txt": SAMPLING + "\n\n", "control.txt": CONTROL}.items():
        (folder / name).write_text(text, encoding=encoding, newline="\r\n")
    assert read_control("control.txt") == clean


def test_zero_updates_fix_parameters(folder):
    (folder / "control.txt").write_text(CONTROL + "updateRateMu0 = 0\nmuInit0 = 0\nupdateRateEventNumber = 0")
    options = read_control("control.txt").options
    assert (options["death_prior"], options["expected_shifts"]) == (0, 0)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("control.txt", "speciationextinction", "trait", "line 2: modeltype"),
        ("control.txt", "# Settings", "Settings", "line 1: expected 'key = value'"),
        ("control.txt", "tree.tre", "lost.tre", "line 3: treefile"),
        ("control.txt", "Prior = 2", "Prior = two", "line 8: lambdaInitPrior"),
        ("control.txt", "muInitPrior = 4", "muInitPrior 4", "line 9: expected 'key = value'"),
        ("control.txt", "muInitPrior", "muInitPriro", "line 9: .*Did you mean muInitPrior"),
        ("control.txt", "colour = blue", "seed = 8", "line 16: seed has another value on line 12"),
        ("control.txt", "colour = blue", "updateRateMu0 = 0\nmuInit0 = 0.1", "line 16: updateRateMu0"),
        ("control.txt", "colour = blue", "muInitRootPrior = 2", "line 16: muInitRootPrior"),
        ("sampling.txt", "0.9\n", "", "line 1: start with"),
        ("sampling.txt", "B left 0.5", "B left 50", "line 3: '50' is not a fraction"),
        ("sampling.txt", "B left 0.5", "B 0.5", "line 3: expected a tip"),
        ("sampling.txt", "B left 0.5", "B left 0.6", "line 3: clade left"),
        ("sampling.txt", "B left", "A left", "line 3: 'A' is listed already"),
        ("sampling.txt", "B left", "Z left", "line 3: .*'Z'"),
        ("sampling.txt", "\nE right 1", "", "no sampling fraction, such as 'E'"),
    ],
)
def test_faults_give_their_line(folder, name, old, new, message):
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    result = run("control.txt")
    assert result.exit_code == 2
    assert pd.Series([result.stderr]).str.contains(message)[0], result.stderr


def test_branches_that_span_clades_take_the_backbone(folder):
    tree = cf.Tree.from_newick(TREE)
    clades = {"x": (["A", "C"], 0.2), "y": (["B"], 0.3), "z": (["D", "E"], 0.4)}
    fractions = cf.CladeSampling(clades, backbone=0.9).fractions(Preorder(tree))
    nodes = [tree.mrca(list(names)) for names in ("A", "B", "AB", "AC", "DE", "AE")]
    assert fractions[nodes].tolist() == [0.2, 0.3, 0.9, 0.9, 0.4, 0.9]


def test_names_in_a_sampling_file_may_have_spaces_and_quotes(tmp_path):
    (tmp_path / "file").write_text('"1"\n"A a"\t"true seals"\t"0.5"\nB b  otters 1')
    assert cf.read_sampling(tmp_path / "file").clades == {
        "true seals": (("A a",), 0.5),
        "otters": (("B b",), 1),
    }


@pytest.mark.parametrize(
    "text",
    [
        "0.9,,\nA a,true seals,0.5\n,,\nB,True_seals,0.5",
        '"0,9",,\nA a,true seals,"0,5"\nB,true seals,"0,5"',
        "# From a spreadsheet\n0,9;;\nA a;true seals;0,5\nB;true seals.;0,5",
    ],
)
def test_a_sampling_file_from_a_spreadsheet(tmp_path, text):
    (tmp_path / "file").write_text(text)
    sampling = cf.read_sampling(tmp_path / "file")
    assert (sampling.backbone, sampling.clades) == (0.9, {"true seals": (("A a", "B"), 0.5)})


def test_the_published_sampling_file_reads(published):
    sampling = cf.read_sampling(published / "canids-bamm" / "sampling.txt")
    assert {name: (len(tips), f) for name, (tips, f) in sampling.clades.items()} == {
        "Can": (34, 0.411764),
        "XXX": (98, 1),
    }


def test_events_name_their_branch_in_the_written_tree(varying_sample, tmp_path):
    events_path, _, tree_path = varying_sample.write_bamm(tmp_path)
    tree, events = cf.read_tree(tree_path), pd.read_csv(events_path).head(300)
    assert len(tree.parents) == 2 * tree.n_tips - 1
    for event, ours in zip(events.itertuples(), varying_sample.events.itertuples(), strict=False):
        node = tree.mrca([name for name in (event.leftchild, event.rightchild) if pd.notna(name)])
        assert tree.tip_counts()[node] == varying_sample.tree.tip_counts()[ours.node]
        assert tree.ages[node] <= 4 - event.abstime <= tree.ages[tree.parents[node]]


@pytest.mark.parametrize("names", ["ABFGCDEH", ["1", "2", "03", "NA", "a b", "d'x", "1.50", "#é"]])
def test_bammtools_gives_our_tip_rates(varying_sample, tmp_path, names):
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if not rscript or subprocess.run([rscript, "-e", "library(BAMMtools)"], capture_output=True).returncode:
        pytest.skip("needs R with BAMMtools")
    tree = cf.Tree.from_arrays(**varying_sample.tree.to_arrays() | {"names": names})
    draws = tuple(chain.take(np.arange(100)) for chain in varying_sample.chains.draws)
    sample = cf.RegimeSample(
        replace(varying_sample.model, tree=tree), replace(varying_sample.chains, draws=draws), (0,)
    )
    sample.write_bamm(tmp_path)
    script = """
        events <- BAMMtools::getEventData(ape::read.tree("event_tree.tre"), "event_data.txt")
        rates <- BAMMtools::getTipRates(events)
        write.csv(data.frame(birth = rates$lambda.avg, death = rates$mu.avg), "rates.csv")
        stopifnot(all(read.csv("mcmc_out.txt")$N_shifts == events$numberEvents - 1))
    """
    subprocess.run([rscript, "-e", script], cwd=tmp_path, check=True, capture_output=True)
    theirs = pd.read_csv(tmp_path / "rates.csv", index_col=0).loc[plain_names(tree)]
    np.testing.assert_allclose(theirs, sample.tip_rates[theirs.columns], rtol=1e-6)
