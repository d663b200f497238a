import io
import os
import random
import zipfile

import pytest

from raycomponents.agent.unpack import unpack
from raycomponents.core.working_dir import pack


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def shipped(folder):
    return zipfile.ZipFile(io.BytesIO(pack(folder).data)).namelist()


def test_the_archive_is_the_same_whatever_the_times_and_the_order(tmp_path):
    one = write(tmp_path / "one", {"b.py": "b", "a/c.py": "c"})
    two = write(tmp_path / "two", {"a/c.py": "c", "b.py": "b"})
    os.utime(two / "b.py", (0, 0))
    (two / "b.py").chmod(0o600)
    assert pack(one) == pack(two)
    (two / "b.py").chmod(0o700)
    assert pack(one).digest != pack(two).digest


def test_every_gitignore_from_the_top_of_the_repository_counts(tmp_path):
    ignores = {
        ".gitignore": "\ufeff.env\r\n*.log\r\n/src/data/\r\n",
        "src/deep/.gitignore": "!kept.log\n",
        "src/.rayignore": "big",
    }
    files = (
        "main.py",
        ".env",
        "a.log",
        "big",
        "data/x",
        "deep/kept.log",
        "deep/b.log",
        "__pycache__/c",
        "Pulumi.prod.yaml",
    )
    write(tmp_path, {".git/HEAD": "", **ignores, **{f"src/{name}": "" for name in files}})
    assert shipped(tmp_path / "src") == [".rayignore", "deep/.gitignore", "deep/kept.log", "main.py"]


def test_no_negation_ships_a_stack_file(tmp_path):
    write(tmp_path, {".gitignore": "*\n!*/\n!*.yaml\n", "a.yaml": "", "Pulumi.prod.yaml": "", ".venv/b.yaml": ""})
    assert shipped(tmp_path) == ["a.yaml"]


@pytest.mark.parametrize("file", ["Pulumi.prod.yml", "infra/Pulumi.prod.json", ".pulumi/stacks/prod.json"])
def test_a_stacks_other_files_are_refused_until_they_are_ignored(tmp_path, file):
    write(tmp_path, {"main.py": "", "Pulumi.yml": "", file: ""})
    with pytest.raises(ValueError, match=r"holds a stack's config or state.*\.rayignore") as refusal:
        pack(tmp_path)
    write(tmp_path, {".rayignore": str(refusal.value).split()[0]})
    assert shipped(tmp_path) == [".rayignore", "Pulumi.yml", "main.py"]


def test_it_unpacks_to_the_same_bytes_and_modes(tmp_path):
    source = write(tmp_path / "in", {"bin/r\u00fcn me": b"\r\n\x00\xff"})
    (source / "bin/r\u00fcn me").chmod(0o755)
    (tmp_path / "code.zip").write_bytes(pack(source).data)
    unpack(tmp_path / "code.zip", tmp_path / "out")
    assert (tmp_path / "out/bin/r\u00fcn me").read_bytes() == b"\r\n\x00\xff"
    assert os.access(tmp_path / "out/bin/r\u00fcn me", os.X_OK)


def test_past_the_limit_it_lists_the_largest_files_and_the_alternatives(tmp_path):
    write(tmp_path, {"main.py": "", "model.bin": random.Random(0).randbytes(1_500_000)})
    with pytest.raises(ValueError, match=r"more than 1 MB.*model\.bin \(1\.5 MB\), main\.py.*\.gitignore.*image"):
        pack(tmp_path)


def test_a_link_out_of_the_folder_is_refused(tmp_path):
    write(tmp_path, {"private": "x", "src/main.py": ""})
    (tmp_path / "src/link").symlink_to(tmp_path / "private")
    with pytest.raises(ValueError, match="link links to"):
        pack(tmp_path / "src")
