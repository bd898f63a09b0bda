"""The Python examples of each page run, top to bottom, and its links lead somewhere."""

import os
import re
import runpy
from pathlib import Path

import pytest

from real_jax.experiment.defaults import cifar100
from real_jax.support.settings import flatten

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SLOW_PAGES = ("tutorial-classifier.md", "tutorial-idea.md", "extending.md", "learners.md")


def examples(page):
    blocks = re.findall(r"(<!-- not run.*\n+)?```python\n((?s:.*?))```", page.read_text("utf-8"))
    return [code for reason, code in blocks if not reason]


def marked(page):
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW_PAGES))


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    if page.name == "tutorial-classifier.md" and os.environ.get("REAL_JAX_TEST_HUB") != "1":
        pytest.skip("downloads weights; set REAL_JAX_TEST_HUB=1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, code in re.findall(r"```python file=(.*)\n((?s:.*?))```", page.read_text("utf-8")):
        Path(name).write_text(code, "utf-8")
    exec(compile("\n".join(examples(page)), page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_every_config_key_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    keys = flatten(cifar100())
    assert [k for k in keys if f"`{k}`" not in text and f"`{k.split('.')[-1]}`" not in text] == []


def test_the_api_reference_is_that_of_today_s_docstrings():
    generator = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert generator["render"]() == generator["PAGE"].read_text("utf-8"), "Run make docs."
