"""Every Python example in the README and the manual runs."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if "```python" in text])
def test_examples_run(name, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    blocks = re.findall(r"```python\n(.*?)```", PAGES[name], re.DOTALL)
    for block in blocks:
        if "import onnxruntime" in block:
            pytest.importorskip("onnxruntime")
        exec(compile(block, name, "exec"), namespace)
    assert len(blocks) == PAGES[name].count("```python")


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    folder = ROOT if name == "README.md" else ROOT / "docs"
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", PAGES[name])
    assert [target for target in targets if not (folder / target).exists()] == []
