import re
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from slides import agreement

import sandi_sc as ss

ROOT = Path(__file__).parents[1]


def test_the_readme_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], {})
    table = ss.io.read("result.zarr")["sandi"]
    assert agreement(table) > 0.95 and table.obs["distance_to_Treg"].notna().all()


def test_the_api_page_links_every_public_name_and_no_other():
    public = set()
    for name in ss.__all__:
        member = getattr(ss, name)
        if isinstance(member, ModuleType):
            public |= {f"{name}.{own}" for own in member.__all__ if own not in ss.__all__}
        else:
            public.add(name)
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\]\(#sandi_sc\.([\w.]+)\)", page)) == public


def test_the_installed_version_is_the_one_that_results_record():
    assert version("sandi_sc") == ss.__version__
