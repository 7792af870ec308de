import pytest

from palynology.core.errors import PollenError
from palynology.core.taxa import find_taxon, folder_names
from palynology.io.tables.csv_file import read_table, write_table


def test_taxon_names_are_forgiving_and_never_paths():
    assert find_taxon(" Zea  Mays", ["poaceae_sp", "zea_mays"]) == 1
    assert [find_taxon(name, ["type_11", "type_1_1"]) for name in ("Type11", "type 1 1")] == [0, 1]
    with pytest.raises(PollenError, match="did you mean zea_mays"):
        find_taxon("zea mais", ["poaceae_sp", "zea_mays"])
    assert list(folder_names(["../x", "a/b", "A:b", "..", "con", "__MACOSX"]).values()) == [
        "_._x",
        "a_b",
        "A_b-2",
        "__",
        "con_",
        "__MACOSX-2",
    ]


def test_formulas_stay_text_in_tables(tmp_path):
    write_table(tmp_path / "a.csv", ["taxon", "x"], [{"taxon": "=1+1", "x": -2.0}, {"taxon": "É"}])
    assert "'=1+1,-2" in (tmp_path / "a.csv").read_text("utf-8-sig")
    assert read_table(tmp_path / "a.csv") == [{"taxon": "=1+1", "x": "-2"}, {"taxon": "É", "x": ""}]
