"""A damaged run folder gets one line that names the file, and keeps its summary."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from testbed import ROOT

from flcgrid import cli
from flcgrid.learning.model import load_model
from flcgrid.results.record.folder import RunFolder
from flcgrid.results.record.table import AGENT_COLUMNS
from flcgrid.results.report.finish import finish

PARTS = [f"frames.parquet/{frame:012}.parquet" for frame in (0, 60, 120)]
READERS = ["report run", "report whole run", "export run t.csv", "explain run --at 2.6"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The released run in three parts with checksums, as if it had begun from a model's file."""
    folder = tmp_path_factory.mktemp("damage") / "whole"
    shutil.copytree(ROOT / "tests/released/run", folder)
    table = pq.read_table(folder / PARTS[0])
    for k, name in enumerate(PARTS):
        part = table.slice(600 * k, 600)
        pq.write_table(part, folder / name, compression="zstd", write_page_checksum=True)
    edit(folder / "scenario.toml", b'"untrained"', b'"start.safetensors"')
    finish(RunFolder(folder))
    return folder


@pytest.fixture
def folder(whole, tmp_path):
    (tmp_path / "whole").symlink_to(whole)
    return shutil.copytree(whole, tmp_path / "run")


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def empty(path):
    path.write_bytes(b"")


def appending(line):
    return lambda path: path.write_text(f"{path.read_text()}{line}\n")


def replacing(old, new):
    return lambda path: edit(path, old, new)


def rewriting(change):
    return lambda path: pq.write_table(change(pq.read_table(path)), path)


def copy_of_first_part(path):
    shutil.copy(path.parents[1] / PARTS[0], path)


def without_nodes(path):
    model = load_model(path)
    hidden, output = model.coefficients["hidden"][:, :0], model.coefficients["output"][:0]
    tensors = {"hidden": np.ascontiguousarray(hidden), "output": np.ascontiguousarray(output)}
    save_file(tensors, path, {"flcgrid": model.card.model_dump_json()})


BAD_ORDER = {"t_s": 1, "unix_s": 2e9, "service": "plant", "kind": "order", "message": "", "id": 3}
DAMAGES = [
    (PARTS[1], cut, "not a whole Parquet file"),
    (PARTS[2], empty, "not a whole Parquet file"),
    (PARTS[0], rewriting(lambda x: pa.concat_tables([x, x])), "repeats frames"),
    (PARTS[0], rewriting(lambda x: x.slice(0, 0)), "its rows are not those"),
    (PARTS[0], rewriting(lambda x: x.drop_columns("omega_pu")), "column omega_pu"),
    ("frames.parquet/000000000001.parquet", copy_of_first_part, "named after its first frame"),
    ("frames.parquet/copy.parquet", copy_of_first_part, "named after its first frame"),
    ("frames.parquet", shutil.rmtree, "is missing"),
    ("frames.parquet", lambda x: (x.parent / PARTS[1]).unlink(), "lacks 600 of the 1,800 rows"),
    ("frames.parquet", lambda x: list(map(Path.unlink, x.iterdir())), "lacks 1,800 of the"),
    ("usage.json", empty, "not a JSON object"),
    ("usage.json", replacing(b'"cpu_s"', b'"cpu"'), "cpu_s"),
    ("usage.json", Path.unlink, "is missing"),
    ("events.jsonl", Path.unlink, "is missing"),
    ("events.jsonl", cut, "That summary is kept"),
    ("events.jsonl", appending("{}"), "line 38 is damaged: it has no kind"),
    ("events.jsonl", appending("[1]"), "not a JSON object"),
    ("events.jsonl", appending('{"t_s": 1'), "not JSON"),
    ("events.jsonl", appending(json.dumps(BAD_ORDER | {"event": {}})), "order 3"),
    ("events.jsonl", replacing(b'"frames": 180', b'"frames": "180"'), "must be a whole number"),
    ("events.jsonl", replacing(b'"clients": 10, ', b""), "it has no clients"),
    ("events.jsonl", replacing(b'"trajectory"', b'"other"'), "lacks the trajectory's digest"),
    ("scenario.toml", empty, "it is empty"),
    ("scenario.toml", replacing(b"seed = 1", b"seed = "), "not valid TOML"),
    ("scenario.toml", replacing(b"rate = 60.0", b"rate = 50.0"), "do not fit the rate"),
    ("start.safetensors", cut, "not a flcgrid model"),
    ("start.safetensors", without_nodes, "no hidden nodes"),
]


@pytest.mark.parametrize(("name", "damage", "cause"), DAMAGES)
def test_every_reader_names_the_damaged_file_and_keeps_the_summary(
    run, folder, whole, name, damage, cause
):
    damage(folder / name)
    for line in (*READERS, "explain run"):
        (said,) = run(line, status=2).err.splitlines()
        assert name in said
        assert cause in said
    for kept in ("summary.json", "report.html"):
        assert (folder / kept).read_bytes() == (whole / kept).read_bytes()
    assert sorted(each.name for each in Path().iterdir()) == ["run", "whole"]


@pytest.mark.parametrize(
    ("name", "damage", "line"),
    [
        ("model.safetensors", without_nodes, "explain run"),
        ("model.safetensors", without_nodes, "simulate --model run/model.safetensors"),
        ("models/000004.safetensors", cut, "explain run --at 2.9"),
        ("start.safetensors", without_nodes, "experiment run/scenario.toml --out e"),
        ("scenario.toml", empty, "experiment run/scenario.toml --out e"),
    ],
)
def test_a_damaged_file_is_named_by_the_command_that_needs_it(run, folder, name, damage, line):
    damage(folder / name)
    (said,) = run(line, status=2).err.splitlines()
    assert Path(name).name in said


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("summary.json", cut),
        ("summary.json", Path.unlink),
        ("events.jsonl", lambda path: path.write_bytes(2 * path.read_bytes())),
        ("events.jsonl", appending(json.dumps(BAD_ORDER | {"kind": "of a later release"}))),
        ("frames.parquet/.000000000180.parquet.0123abcd.draft", empty),
    ],
)
def test_what_loses_nothing_gives_the_same_summary(run, folder, whole, name, damage):
    damage(folder / name)
    run("report run")
    assert (folder / "summary.json").read_text() == (whole / "summary.json").read_text()


def test_a_run_is_reported_while_it_goes_on_and_again_when_it_has_grown(run, folder, whole):
    for name in ("summary.json", "usage.json", *PARTS[1:]):
        (folder / name).unlink()
    cut(folder / "events.jsonl")
    run("report run")
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["status"], summary["frames"]["sent"]) == ("unfinished", 600)
    shutil.copytree(whole, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("summary.*"))
    run("report run")
    assert (folder / "summary.json").read_text() == (whole / "summary.json").read_text()


def test_what_is_left_is_reported_once_the_summary_is_moved_away(run, folder):
    (folder / PARTS[1]).unlink()
    (folder / "summary.json").rename("kept.json")
    run("report run")
    assert json.loads((folder / "summary.json").read_text())["gaps"] == [{"from_s": 1, "to_s": 2}]


def test_an_end_without_its_digest_is_still_reported(run, folder):
    edit(folder / "events.jsonl", b'"trajectory"', b'"other"')
    (folder / "summary.json").unlink()
    run("report run")
    assert json.loads((folder / "summary.json").read_text())["trajectory_sha256"] is None


ODD_VALUES = [None, True, -1, 0.5, 1e300, float("nan"), "", "x", [], {}, "left out"]


def _places(value):
    """Every value inside a JSON value, as its container and its key there."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def _with_an_odd_value(draw, text):
    value = json.loads(text)
    places = list(_places(value))
    container, key = places[draw(st.integers(0, len(places) - 1))]
    container[key] = draw(st.sampled_from(ODD_VALUES))
    if container[key] == "left out":
        del container[key]
    return json.dumps(value).encode()


def _damage(draw, path):
    content, ways = path.read_bytes(), ["delete", "cut", "double", "flip", "excise"]
    way = draw(st.sampled_from(["value"] * 4 * (".json" in path.name) + ways))
    at = draw(st.integers(0, len(content) - 1))
    if way == "delete":
        return path.unlink()
    if way == "value":
        lines = content.splitlines() if path.suffix == ".jsonl" else [content]
        at = len(lines) - 1 - at % len(lines)
        lines[at] = _with_an_odd_value(draw, lines[at])
        return path.write_bytes(b"\n".join(lines) + b"\n")
    flipped = bytes([content[at] ^ 1 << draw(st.integers(0, 7))])
    damaged = {
        "cut": content[:at],
        "double": content + content,
        "flip": content[:at] + flipped + content[at + 1 :],
        "excise": content[:at] + content[at + 200 :],
    }
    return path.write_bytes(damaged[way])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_damage_gives_a_result_or_one_line_that_names_the_file(
    folder, whole, monkeypatch, capsys, data
):
    monkeypatch.chdir(folder.parent)
    shutil.rmtree(folder)
    shutil.copytree(whole, folder)
    Path("t.csv").unlink(missing_ok=True)
    others = ["usage.json", "summary.json", "scenario.toml", "start.safetensors"]
    name = data.draw(st.sampled_from(["events.jsonl"] * 4 + PARTS + others))
    _damage(data.draw, folder / name)
    monkeypatch.setattr(sys, "argv", ["flcgrid", *data.draw(st.sampled_from(READERS)).split()])
    with pytest.raises(SystemExit) as ending:
        cli.main()
    said = capsys.readouterr().err.splitlines()
    if ending.value.code:
        assert (ending.value.code, len(said)) == (2, 1)
        assert name.partition("/")[0] in said[0]
    if name in PARTS or (ending.value.code and name != "summary.json"):
        assert (folder / "summary.json").read_bytes() == (whole / "summary.json").read_bytes()


def test_a_fault_has_no_error_if_the_agents_rows_were_lost_in_its_window(folder):
    (before,) = finish(RunFolder(folder))["faults"]
    table = pq.read_table(folder / PARTS[0])
    for name in AGENT_COLUMNS.keys() & table.column_names:
        lost = pa.nulls(len(table), table[name].type)
        table = table.set_column(table.schema.get_field_index(name), name, lost)
    pq.write_table(table, folder / PARTS[0])
    (after,) = finish(RunFolder(folder))["faults"]
    unknown = {"model": None, "untrained": None}
    assert before["pa_rmse_pu"]["model"] > 0
    assert after == before | {"pa_rmse_pu": unknown, "pa_rmse_all_pu": unknown}
