"""The manual's Python blocks run, and it names what exists."""

import re

import pytest

from spark_mlp import MultilayerPerceptronClassifier
from tests.samples import ROOT, clusters, frame

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_and_their_assertions_hold(spark, page, tmp_path):
    # The JVM has its own working directory, so the examples' files are given whole paths.
    files = r'"(sales\.csv|wide-and-deep|mllib-model|model\.onnx)"'
    names = {"spark": spark, "df": frame(spark, *clusters(150)), "__name__": "example"}
    for block in blocks(page):
        exec(re.sub(files, lambda found: repr(str(tmp_path / found[1])), block), names)


def test_every_param_is_in_the_manual():
    text = (ROOT / "docs" / "params.md").read_text()
    assert [
        p.name for p in MultilayerPerceptronClassifier().params if f"`{p.name}`" not in text
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (other := page.parent / target if target else page).exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", other.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
