import re
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "docs" / "paper.md").read_text(encoding="utf-8")
ROWS = [[cell.strip() for cell in row.split("|")[1:-1]] for row in re.findall(r"^\| \d.*", PAGE, re.MULTILINE)]
RESULTS_IN_SECTION = {2: 4, 3: 12, 4: 16, 5: 4, 6: 13}


def test_the_map_has_every_numbered_result():
    numbered = [f"{section}.{i + 1}" for section, count in RESULTS_IN_SECTION.items() for i in range(count)]
    assert [row[0] for row in ROWS if "." in row[0]] == numbered


def test_the_names_in_the_map_exist():
    sources = "".join(path.read_text(encoding="utf-8") for path in HERE.glob("test_*.py"))
    for result, _, *cells in ROWS:
        functions, tests = (re.findall(r"`([\w.]+)`", cell) for cell in cells)
        assert functions and tests, result
        for module, *attributes in (name.split(".") for name in functions):
            assert reduce(getattr, attributes, import_module(f"adlcert.theory.{module}")), result
        assert all(f"def {name}(" in sources for name in tests), result


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=["compressors", "shattering"])
def test_the_page_runs(code):
    assert "\nassert " in code
    exec(code, {})
