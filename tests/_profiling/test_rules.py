import pytest

from sandi_sc._profiling.rule_sheets import read_rules
from sandi_sc._profiling.rules import immune_rules, parse_rules, spell

MARKERS = ["CD3e", "CD4", "CD8", "HLA-DR", "PD-1", "Granzyme B", "Na/K ATPase", "CD68"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("cd3+ CD4-", "CD3e+ CD4-"),
        ("CD3+CD4-CD8+", "CD3e+ CD8+ CD4-"),
        ("CD4-CD8-", "CD4- CD8-"),
        ("HLA-DR+, PD-1-", "HLA-DR+ PD-1-"),
        ("PD1-HLA-DR+", "HLA-DR+ PD-1-"),
        ("Granzyme B + and Na/K ATPase\N{MINUS SIGN}", "Granzyme B+ Na/K ATPase-"),
        ("CD4|CD8+/CD68-", "CD4|CD8+ CD68-"),
    ],
)
def test_ways_to_write_a_rule(rule, expected):
    assert spell(parse_rules({"a": rule}, MARKERS)["a"], MARKERS) == expected


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"a": "CD3+ CD4"}, r"needs a \+ or -"),
        ({"a": ""}, r"needs a \+ or -"),
        ({"a": "CD20+"}, "unknown marker 'CD20'"),
        ({"a": "CD4+ CD4-"}, "both positive and negative"),
        ({"a": "CD4+ CD3+", "b": "CD3+ CD4+"}, "same rule"),
    ],
)
def test_bad_rules(rules, message):
    with pytest.raises((ValueError, KeyError), match=message):
        parse_rules(rules, MARKERS)


def test_shipped_rules_adapt_to_the_panel():
    markers = ["CD56", "CD163", "CD4"]
    assert {name: spell(rule, markers) for name, rule in immune_rules(markers).items()} == {
        "NK cell": "CD56+",
        "Macrophage": "CD163+",
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rules.txt", "# mine\nNK/T: CD3+ CD4-\n\nCD4+: CD4+\n"),
        ("rules.csv", "NK/T: CD3+ CD4-\nCD4+: CD4+\n"),
        ("rules.csv", "Cell type;Markers\nNK/T;CD3+ CD4-\nCD4+;CD4+\n"),
        ("rules.csv", "phenotype,CD3,CD4\nNK/T,+,neg\nCD4+,,pos\n"),
    ],
)
def test_rule_files(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_rules(str(tmp_path / name)) == {"NK/T": "CD3+ CD4-", "CD4+": "CD4+"}
