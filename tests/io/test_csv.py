import csv

import numpy as np
import pandas as pd
from anndata import AnnData

import sandi_sc as ss


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    obs = pd.DataFrame({"image": pd.Categorical(["=1+1", "µ, b"]), "@note": ["-x", None], "x": [-1, 2]}, ["+a", "b"])
    table = AnnData(np.array([[-0.5], [np.nan]], np.float32), obs, pd.DataFrame(index=["=CD3"]))
    table.obsm["spatial"] = np.array([[1.0, 2.0], [3.0, 4.0]])
    ss.io.write_csv(table, tmp_path / "cells.csv")
    with open(tmp_path / "cells.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["cell", "image", "'@note", "x", "x_2", "y", "'=CD3"],
            ["'+a", "'=1+1", "'-x", "-1", "1.0", "2.0", "-0.5"],
            ["b", "µ, b", "", "2", "3.0", "4.0", ""],
        ]
