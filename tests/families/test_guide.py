"""Every Python block of the plugin guide runs. One that starts with a file's name is that file."""

import importlib
import re
import sys
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "plugins.md"


def test_the_guide(tmp_path, monkeypatch):
    modules, script = [], []
    for block in re.findall(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL):
        if named := re.match(r"# (\w+)\.py\n", block):
            modules.append(named[1])
            (tmp_path / f"{named[1]}.py").write_text(block, "utf-8")
        else:
            script.append(block)
    (tmp_path / "the_guide.py").write_text("\n".join(script), "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        importlib.import_module("the_guide")
        assert modules
        assert set(modules) <= set(sys.modules), "the guide shows a plugin that it never tries"
    finally:
        for name in (*modules, "the_guide"):
            sys.modules.pop(name, None)
