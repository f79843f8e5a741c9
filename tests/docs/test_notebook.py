"""The notebook runs in a fresh kernel, and shows its tables and its picture."""

import base64

import nbformat
from nbclient import NotebookClient
from support.commands import ROOT

from onn_polar.evaluation.rows import Rows


def test_the_notebook_shows_its_tables_and_its_picture():
    notebook = nbformat.read(ROOT / "notebooks/first_look.ipynb", as_version=4)
    NotebookClient(
        notebook, timeout=600, extra_arguments=["--HistoryManager.enabled=False"]
    ).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    rows, picture, ratios = (cell.outputs[-1].data for cell in cells)
    assert rows["text/html"].count("<tr>") == 1 + 3 * 6
    assert base64.b64decode(picture["image/png"]).startswith(b"\x89PNG")
    assert "bp20" in ratios["text/html"]


def test_a_table_keeps_text_as_text():
    rows = Rows([{"decoder": "<b>$a$", "frames": 1200, "bler": 0.25}, {"decoder": "bound"}])
    assert "<td>&lt;b&gt;$a$</td><td>1,200</td><td>2.500e-01</td>" in rows._repr_html_()
    assert Rows()._repr_html_() is None
