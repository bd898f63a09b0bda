"""The files that `real-jax report` writes, and the workdirs that it refuses."""

import csv
from xml.etree import ElementTree

import pytest

from real_jax.cli import main
from real_jax.report import tables
from real_jax.support import files

NAME = "=1+1 <b>$x_$ & co\x1b[2J\udce9"


@pytest.fixture(scope="module")
def fill(results, study):
    def fill(workdir):
        narrow, wide = (results({"analytic.width": width}) for width in (8, 16))
        for run in (narrow, wide):
            files.write_json(workdir / "variants" / run["variant"] / "results.json", run)
        for name, values in (("amounts", (8, 16)), ("categories", (False, True))):
            runs = ((NAME, {"key": v}, run) for v, run in zip(values, (narrow, wide), strict=True))
            files.write_json(workdir / "studies" / f"{name}.json", study(name, *runs))
        return workdir

    return fill


@pytest.fixture(scope="module")
def report(fill, tmp_path_factory):
    workdir = fill(tmp_path_factory.mktemp("report") / NAME)
    assert main(["report", str(workdir), "--rename=2=Wide"]) == 0
    return workdir / "report"


def test_the_page_holds_every_figure_and_each_comes_in_three_formats(report):
    page, pictures = (report / "report.html").read_text("utf-8"), list(report.glob("*.png"))
    assert page.count('src="data:image/png') == page.count("src=") == len(pictures)
    assert report / "runs-accuracy-matrix.png" in pictures
    for picture in pictures:
        assert picture.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert ElementTree.parse(picture.with_suffix(".svg")).getroot().tag.endswith("svg")


def test_categories_get_no_numeric_axis(report):
    assert [path.name for path in report.glob("*-sweep.png")] == ["amounts-sweep.png"]
    assert (report / "categories-base-against-new.png").exists()


def test_names_stay_text(report):
    texts = {path.name: path.read_text("utf-8") for path in report.glob("*.[hmct][tdse]*")}
    assert "<b>" not in texts["report.html"] and "&lt;b&gt;" in texts["report.html"]
    assert r"\$x\_\$ \& co" in texts["runs.tex"] and r"\<b\>" in texts["runs.md"]
    first, second = csv.DictReader(texts["runs.csv"].splitlines())
    assert first["Workdir"].startswith("'=1+1") and second["Method"] == "Wide"
    texts["terminal"] = tables.plain(tables.Table(NAME, [NAME], [[NAME]], note=NAME))
    assert not any("\x1b" in text for text in texts.values())


def test_latex_has_the_three_rules_of_booktabs():
    lines = tables.latex(tables.Table("T", ["a", "b"], [["x", "1"]])).splitlines()
    assert [line for line in lines if "rule" in line] == [r"\toprule", r"\midrule", r"\bottomrule"]


@pytest.mark.parametrize("pattern", ["variants/*/results.json", "studies/*.json"])
@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:200], lambda text: text.replace("50.0", "90.0"), lambda _: "{}"],
    ids=["cut", "changed", "emptied"],
)
def test_a_damaged_file_is_refused_by_name(pattern, damage, fill, tmp_path, capsys):
    path = next(fill(tmp_path).glob(pattern))
    path.write_text(damage(path.read_text("utf-8")), "utf-8")
    assert main(["report", str(tmp_path)]) == 2
    assert f"{path} is damaged" in capsys.readouterr().err


def test_a_report_on_nothing_and_an_unknown_name_are_refused(fill, tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert "no finished run" in capsys.readouterr().err
    assert main(["report", str(fill(tmp_path)), "--rename=RAEL=Ours"]) == 2
    assert "no 'RAEL' to rename" in capsys.readouterr().err
