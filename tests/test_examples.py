import re
from pathlib import Path

from slides import agreement

import sandi_sc as ss

ROOT = Path(__file__).parents[1]


def test_the_readme_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], {})
    table = ss.io.read("result.zarr")["sandi"]
    assert agreement(table) > 0.95 and table.obs["distance_to_Treg"].notna().all()
