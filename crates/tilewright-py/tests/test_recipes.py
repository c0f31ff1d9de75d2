"""The recipes of the manual, as they are printed there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import need_torch

PAGE = (Path(__file__).parents[3] / "docs/recipes.md").read_text()
(_, START), *RECIPES = re.findall(r"```(python|sh)\n(.*?)```", PAGE, re.DOTALL)
TITLES = re.findall(r"^## (.*)", PAGE, re.MULTILINE)


@pytest.mark.parametrize(("language", "code"), RECIPES, ids=TITLES)
def test_recipe(language, code, tmp_path):
    if "import torch" in code:
        need_torch()
    (tmp_path / "tilewright").write_text('#!/bin/sh\nexec python -m tilewright "$@"\n')
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    for program in tmp_path.iterdir():
        program.chmod(0o755)
    command = [sys.executable, "-c", START + code] if language == "python" else ["sh", "-ec", code]
    variables = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "tilewright run" not in code or "gesv_" in done.stderr
