"""Names, quantities and merging, on generated input."""

import copy
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raycomponents import ConfigError, RayCluster
from raycomponents.core import names
from raycomponents.core.late import literal
from raycomponents.core.merge import merge_maps, merge_template
from raycomponents.core.parts import Claims
from raycomponents.core.quantities import amount, spelled

words = st.text("abc", min_size=1, max_size=2)
trees = st.dictionaries(words, st.recursive(st.integers(), lambda inner: st.dictionaries(words, inner), max_leaves=8))
variables = st.dictionaries(words, words).map(
    lambda env: [{"name": name, "value": value} for name, value in env.items()]
)


@given(st.text("ab1-._A\n", max_size=70) | st.text("ab", min_size=20, max_size=60), st.text("ab1-", max_size=30))
def test_a_cluster_is_refused_or_all_its_names_are_valid(name, group):
    try:
        blueprint = RayCluster.plan(name, {"image": "i", "workerGroups": {group: {"maxReplicas": 2}}})
    except ConfigError:
        return
    too_long = [
        part for part in blueprint.parts if len(part.name) > {"StatefulSet": 52, "Service": 63}.get(part.kind, 253)
    ]
    assert bool(too_long) == bool(list(Claims().add(blueprint, name)))
    assert all(re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", part.name) for part in blueprint.parts)


@given(st.text())
def test_a_label_value_can_never_break_a_selector(text):
    try:
        names.label_value(text)
    except ValueError:
        return
    assert not set(text) & set(",=!() \n")


@given(
    st.integers(0, 10**9),
    st.sampled_from([("m", "0.001"), ("", 1), ("k", 1000), ("Mi", 2**20), ("G", 10**9), ("e3", 1000)]),
)
def test_a_quantity_is_its_number_times_its_suffix(number, suffix):
    assert amount(f"{number}{suffix[0]}") == number * Decimal(suffix[1])


@given(st.text("0123456789.eE+-mMiGK ", max_size=8) | st.floats() | st.booleans())
def test_anything_is_a_quantity_or_a_clear_fault(value):
    try:
        assert amount(spelled(value)) >= 0
    except ValueError as error:
        assert "is not a quantity" in str(error)


@pytest.mark.parametrize("text", ["4GB", "4 Gi", "4gi", "1K", "-1", "", "1e3Mi", "\u0663"])
def test_near_misses_are_not_quantities(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        amount(text)


@given(trees, trees)
def test_merging_maps_is_idempotent_and_leaves_its_input_alone(base, over):
    originals = copy.deepcopy((base, over))
    merged = merge_maps(base, over)
    assert (merge_maps(merged, over), merged.keys(), (base, over)) == (merged, base.keys() | over.keys(), originals)
    assert merge_maps(base, dict.fromkeys(base)) == {}


@given(variables, variables)
def test_named_lists_merge_by_name_and_keep_our_order(ours, theirs):
    base = {"containers": [{"name": "ray", "image": "i", "env": ours}]}
    original = copy.deepcopy(base)
    first, second = merge_template(base, {"containers": [{"name": "side"}, {"name": "ray", "env": theirs}]})[
        "containers"
    ]
    assert (first["image"], second, base) == ("i", {"name": "side"}, original)
    assert first["env"] == list({each["name"]: each for each in (*ours, *theirs)}.values())


def test_one_source_replaces_another():
    ours = {
        "env": [{"name": "A", "value": "1"}],
        "readinessProbe": {"httpGet": {"port": 1}, "periodSeconds": 1},
        "x": 1,
    }
    theirs = {"env": [{"name": "A", "valueFrom": {"a": 1}}], "readinessProbe": {"exec": {"command": ["a"]}}, "x": None}
    assert merge_template(ours, theirs) == {
        "env": theirs["env"],
        "readinessProbe": {"periodSeconds": 1, **theirs["readinessProbe"]},
    }


@given(st.text("$()A"))
def test_literal_text_survives_kubernetes_expansion(text):
    assert re.sub(r"\$\$|\$\(A\)", lambda match: "$" if match[0] == "$$" else "expanded", literal(text)) == text


pairs = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xy")), min_size=1, unique=True)


@given(pairs)
def test_no_host_name_is_lost_to_another_of_its_address(given_pairs):
    merged = merge_template({}, {"hostAliases": [{"ip": ip, "hostnames": [name]} for ip, name in given_pairs]})
    found = [(each["ip"], name) for each in merged["hostAliases"] for name in each["hostnames"]]
    assert (sorted(found), len(merged["hostAliases"])) == (sorted(given_pairs), len(dict(given_pairs)))


@given(pairs, pairs)
def test_spread_constraints_are_neither_lost_nor_doubled(ours, theirs):
    base, over = (
        {"topologySpreadConstraints": [{"topologyKey": key, "whenUnsatisfiable": rule} for key, rule in each]}
        for each in (ours, theirs)
    )
    assert merge_template({}, base) == base
    merged = [tuple(each.values()) for each in merge_template(base, over)["topologySpreadConstraints"]]
    assert len(set(merged)) == len(merged)
    assert set(theirs) <= set(merged)
    assert dict(ours).keys() <= dict(merged).keys()


def test_an_item_with_no_name_is_left_for_kubernetes_to_judge():
    assert merge_template({}, {"imagePullSecrets": [{}]}) == {"imagePullSecrets": [{}]}
