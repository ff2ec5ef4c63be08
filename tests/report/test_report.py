import base64
import html
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import cladeflow as cf
import dendropy
import pandas as pd
import pytest
from cladeflow.reporting.methods import methods
from commands import invoke
from matplotlib import pyplot

STATES = ["<b>wet</b>", "$\\dry{$ & 乾"]
TITLE = "</title><script>document.title = 'ran'</script>"
BOUNDS = ["--bound", "birth=0:15", "--bound", "death=0:15", "--bound", "transition=0:5"]
INSPECTOR = """<iframe src="report.html" width="420" onload="
  const page = this.contentDocument;
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    tags: [...new Set([...page.querySelectorAll('*')].map(element => element.localName))],
    images: [...page.images].map(image => image.naturalWidth),
    targets: [...page.querySelectorAll('nav a')].map(link => page.querySelector(link.hash) !== null),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe><pre></pre>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tree with a fast clade, whose names and states would be markup if they were not kept as text."""
    folder = tmp_path_factory.mktemp("report")
    process = cf.Process(["slow", "fast"], birth=[0.4, 3], transitions=[[0, 0.02], [0, 0]])
    plain = cf.simulate(process, tips=60, root_state="slow", seed=5).tree
    names = [f'=<i onclick="x">{name}</i>' for name in plain.tip_names]
    tree = cf.Tree.from_arrays(plain.parents, ages=plain.ages, names=names)
    tree.write(folder / "tree.nwk")
    traits = cf.simulate(cf.Process(STATES, transitions=0.3), tree, seed=2).tip_states
    traits.iloc[1:].to_csv(folder / "traits.csv")
    return folder


def run(folder, *options):
    arguments = ["report", folder / "tree.nwk", folder / "traits.csv", "-o", folder / "report.html", *options]
    return invoke([*arguments, "--sampling", "1"])


@pytest.fixture(scope="module")
def record(folder):
    options = ["--starts", 1, "-n", 19, "--seed", 7, "--title", TITLE, "--save", folder / "saved", "--json"]
    result = run(folder, *BOUNDS, *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def page(folder, record):
    return (folder / "report.html").read_text("utf-8")


def test_the_page_holds_every_part_and_needs_no_other_file(page, record):
    sections = ["data", "test", "models", "intervals", "history", "adequacy", "shifts", "methods", "files"]
    assert re.findall(r'<section id="(\w+)"', page) == sections and not record["missing"]
    assert all(address.startswith(("data:", "#")) for address in re.findall(r'(?:src|href)="([^"]*)', page))
    assert f"cladeflow {cf.__version__} with seed 7" in page and "conditioned by madfitz" in page
    assert "59 of 60 tips have a row" in page and f"p = {record['test']['p_value']:.2g}" in page
    assert not pyplot.get_fignums()


def test_the_files_in_the_page_are_the_results(page, record):
    files = {
        name: base64.b64decode(data) for data, name in re.findall(r'base64,([^"]*)" download="([^"]*)', page)
    }
    models = pd.read_csv(io.BytesIO(files["models.csv"]))
    assert models["weight"].tolist() == pytest.approx(
        [row["weight"] for row in record["comparison"]["models"]]
    )
    assert pd.read_csv(io.BytesIO(files["tip_rates.csv"]))["tip"].str.startswith("'=<i").all()
    tree = dendropy.Tree.get(data=files["tree.nex"].decode(), schema="nexus")
    assert len(tree) == 60 and all(float(tip.annotations.get_value("birth")) > 0 for tip in tree.leaf_nodes())


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_shows_every_figure_and_names_as_text(folder, page, record):
    (folder / "inspector.html").write_text(INSPECTOR)
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    options = [
        "--headless",
        "--no-sandbox",
        "--allow-file-access-from-files",
        f"--user-data-dir={folder / 'profile'}",
    ]
    command = ["chromium", *options, *offline, "--dump-dom", (folder / "inspector.html").as_uri()]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", output, re.DOTALL)[1]))
    assert seen["title"] == TITLE and not {"script", "b", "i"} & set(seen["tags"])
    assert all(text in seen["text"] for text in [*STATES, record["shifts"]["shifts"][0]["first_tip"]])
    assert len(seen["images"]) == 10 and min(seen["images"]) > 100
    assert seen["targets"] == [True] * 9 and seen["overflow"] == 0


def test_a_saved_report_gives_the_same_page(folder, page):
    cf.load(folder / "saved").write(folder / "again.html")
    assert (folder / "again.html").read_text("utf-8") == page


def test_no_file_is_replaced_unasked(folder, page):
    assert "exists" in run(folder).output
    assert "would replace the input" in run(folder, "-o", folder / "tree.nwk", "--overwrite").output


def test_a_part_that_cannot_be_done_says_why(tmp_path):
    model = cf.BirthDeath(sampling=1).fossils()
    tree = cf.simulate(model.process({"birth": 1, "death": 0.3, "fossil_rate": 0.2}), tips=25, seed=1).tree
    options = {
        "model": model,
        "models": [model, model.fix({"death": 0.5})],
        "replicates": 19,
        "skip": "intervals",
    }
    first, resumed = (cf.report(tree, **options, checkpoint=tmp_path / "run") for _ in range(2))
    assert list(first.missing) == ["shifts"] and first.test is first.intervals is None
    assert resumed.to_dict() == first.to_dict()
    first.write(tmp_path / "report.html")
    assert "This could not be done" in (tmp_path / "report.html").read_text("utf-8")


def test_the_methods_name_the_intervals_that_were_used():
    tree = cf.simulate(cf.Process(["x"], birth=1), tips=100, seed=1).tree
    yule = cf.BirthDeath(sampling=1).fix({"death": 0})
    report = cf.report(
        tree, model=yule, models=[yule, yule.fix({"birth": 5})], skip=["adequacy", "shifts"], seed=1
    )
    assert report.intervals.attrs["method"] == "wald" and "95% Wald intervals" in methods(report)


def test_a_saved_report_still_loads():
    assert "is best by AICc" in repr(cf.load(Path(__file__).parents[1] / "fixtures" / "report.cladeflow"))


def test_the_findings_say_that_the_data_are_small(record, page):
    for said in (record["findings"], record["adequacy"]["notes"], record["shifts"]["notes"]):
        assert any("The data are small (60 tips" in each for each in said)
    assert ".</strong> BiSSE gains" in page


def test_a_saved_report_gives_its_history(folder, record):
    result = invoke(["history", str(folder / "saved"), "--json"])
    assert set(json.loads(result.stdout)["ancestral_states"]) == set(STATES)
