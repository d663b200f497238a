import codecs

import pytest

from raycomponents.core.yaml_files import MAX_BYTES, parse_documents, read_documents

TEXT = "a: [1, é]\nb: |\n  x\n  y\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.encode("utf-16"),
        f"---\n# nothing\n---\n{TEXT}...\n---\n".encode(),
    ],
    ids=["plain", "CRLF", "BOM", "UTF-16", "empty documents"],
)
def test_the_way_a_file_was_saved_changes_nothing(content):
    assert parse_documents(content) == [{"a": [1, "é"], "b": "x\ny\n"}]


def test_words_times_and_dates_stay_text():
    assert parse_documents(b"[no, 12:30, 2024-01-01, !!str 5, true, ~]") == [
        ["no", "12:30", "2024-01-01", "5", True, None]
    ]


def test_a_number_keeps_its_spelling_for_where_text_is_wanted():
    [[mode]] = parse_documents(b"[0644]")
    assert (mode, str(mode)) == (0o644, "0644")


def test_a_merged_key_may_be_overridden():
    [document] = parse_documents(b"a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}")
    assert document["b"] == {"x": 3, "y": 2}


def aliases(first, levels):
    lines = (f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 10)}]" for level in range(levels))
    return "\n".join([f"a0: &a0 {first}", *lines]).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"a: 1\nb: 2\na: hunter2", "line 3: a is already set on line 1", id="duplicate key"),
        pytest.param(b"a:\n\tb: hunter2", "line 2: .*indent with spaces", id="tab"),
        pytest.param(b"```yaml\na: hunter2\n```", "remove the lines with ```", id="fence"),
        pytest.param("a:\N{NO-BREAK SPACE}1\nb: hunter2".encode(), "non-breaking spaces", id="pasted"),
        pytest.param(b"a: 'hunter2", "is not valid YAML", id="open quote"),
        pytest.param("a: hunter2é\n".encode("latin-1"), "save it as UTF-8", id="Latin-1"),
        pytest.param(b"a: !!bool hunter2", "line 1: has a YAML tag", id="wrong tag"),
        pytest.param(b"a: !!set {x}", "line 1: has a YAML tag", id="set"),
        pytest.param(aliases("x", 9), "more than 1,000,000 values", id="many aliases"),
        pytest.param(aliases("x" * 100_000, 4), "more than 1,000,000 values", id="aliases of long text"),
        pytest.param(b"&a [*a]", "more than 1,000,000 values", id="holds itself"),
        pytest.param(b"[" * 100 + b"]" * 100, "64 levels", id="deep"),
        pytest.param(b" " * (MAX_BYTES + 1), "larger than 10 MB", id="large"),
    ],
)
def test_a_bad_file_is_refused_without_being_quoted(content, message):
    with pytest.raises(ValueError, match=message) as error:
        parse_documents(content)
    assert "hunter2" not in str(error.value)


def test_a_missing_file_says_so(tmp_path):
    with pytest.raises(ValueError, match="cannot be read: No such file"):
        read_documents(tmp_path / "missing.yaml")
