"""A .m file gives the grid that MATLAB would give, or is refused with its line."""

import json

import numpy as np
import pytest
from gridfiles import GRIDS, M, assert_same_flow, edited, flow, notes, read
from hypothesis import given
from hypothesis import strategies as st

from flcgrid.errors import InputError

STUDY = "--preset physical --typical --controller none --fault-bus 2 --trip 1-2"
LOAD = "3 1 150 30"
OTHER_TABLE = M[M.index("mpc.bus") : M.index("mpc.gen")].replace("150", "250")


@pytest.mark.parametrize(
    "name",
    [
        "base.m",
        "block_comment_table.m",
        "base_expression.m",
        "idle_dcline.m",
        "base.raw",
        "apostrophe.raw",
        "version_in_comment.raw",
        "metered_end.raw",
    ],
)
def test_each_spelling_of_one_grid_has_its_clearing_time(run, name):
    result = json.loads(
        run(f"simulate --case {GRIDS / name} {STUDY} --critical-clearing --json").out
    )
    assert result["critical_clearing_s"] == pytest.approx(0.733, abs=1e-9)
    solved = flow((GRIDS / name).read_text())
    assert solved.voltage_pu[2] == pytest.approx(0.98176, abs=5e-6)
    np.testing.assert_allclose(solved.generated_pu.real, [1, 0.5], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("appended_branch.m", "line 18: this is MATLAB code"),
        ("scale_load.m", "line 18: this is MATLAB code"),
        ("one_title_line.raw", "line 3: this is a bus, where the second title belongs"),
    ],
)
def test_the_commands_refuse_a_file_with_its_line(run, tmp_path, name, cause):
    (tmp_path / "s.toml").write_text(f'case = "{GRIDS / name}"\ntypical = true\n')
    for command in (f"simulate --case {GRIDS / name} {STUDY}", "check s.toml"):
        assert f"{name}: {cause}" in " ".join(run(command, 2).err.split())


SPELLINGS = {
    "nested block comments": M + f" %{{ \n%{{\n%}}\n{OTHER_TABLE}%}}\n",
    "a block comment in a table": edited(M, LOAD, f"%{{\n4 1 9 9 0 0 1 1 0 1 1 2 0\n%}}\n{LOAD}"),
    "no block comment": edited(M, "mpc.gen", "%{ only this line\nmpc.gen") + "%}\n",
    "Octave's comments": edited(M, "mpc.gen", "# mpc.bus = [];\nmpc.gen") + "endfunction\n",
    "a table given twice": edited(M, "mpc.bus", f"{OTHER_TABLE}mpc.bus"),
    "a base given twice": edited(M, "mpc.version", "mpc.baseMVA = 7; mpc.version"),
    "a table after return": M + f"return\n{OTHER_TABLE}",
    "a second function": M + f"end\nfunction mpc = other\n{OTHER_TABLE}",
    "continued lines": edited(M, LOAD, "3 1 ... the load ];\n % next\n150 30", "= [", "= ...\n["),
    "commas": edited(M, LOAD, "3,1,150, 30,"),
    "no semicolons": M.replace(";", ""),
    "one line": M.replace(";\n", "; ").replace("[\n", "["),
    "arithmetic": edited(M, LOAD, "3 1 75*sqrt(4) 2^5-2", "= 100", "= (1.5d2 - 50)"),
    "strings": M + "mpc.bus_name = {'50% ]'; 'O''East; ...'; \"mpc.bus = [\"};\nmpc.a.b = [1 2]';",
    "another variable": M.replace("mpc", "grid"),
    "version 1": edited(
        M, "mpc.", "", "mpc =", "[baseMVA, bus, gen, branch] =", " -360 360", ""
    ),
    "Windows": b"\xef\xbb\xbf" + edited(M, "mpc.bus", f"%{{\n{OTHER_TABLE}%}}\nmpc.bus")
    .replace("\n", "\r\n")
    .encode(),
    "Latin-1": (M + "mpc.bus_name = {'Åre'; 'Nîmes'; 'Köln'}; % 5°\n").encode("latin-1"),
    "a status of 2": edited(M, "2 50 0 999 -999 1 200 1", "2 50 0 Inf -Inf 1 200 2"),
    "costs that do not match": M + "mpc.gencost = [2 0 0 3 1];\nmpc.gencost(:, 5) = zeros(1);",
    "kW and ohms": edited(M, "150 30", "150e3 30e3", " 0 0.1 ", " 0 52.9 ")
    + """define_constants;
    ohms = mpc.bus(1, BASE_KV)^2 / mpc.baseMVA;
    mpc.branch(:, [BR_R BR_X]) = mpc.branch(:, [BR_R BR_X]) / ohms;
    mpc.bus(:, [PD, QD]) = mpc.bus(:, [PD, QD]) / 1e3;""",
}  # fmt: skip


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_matlab_may_spell_a_grid_in_many_ways(text):
    assert_same_flow(text, M)


@given(st.data())
def test_comments_and_spacing_never_change_the_grid(data):
    remarks = st.sampled_from(["", "];", "'", "mpc.baseMVA = 1;", "1 2 3", "%{", "[", "..."])
    gap = st.sampled_from([" ", "\t", " ,"]) | remarks.map(" ... {}\n".format)
    lines = []
    for line in M.splitlines():
        if line[0].isdigit():
            line = line.replace(" ", data.draw(gap), data.draw(st.integers(0, 3)))
        lines.append(line + data.draw(st.just("") | remarks.map(" % {}".format)))
        lines += data.draw(st.sampled_from([[], [""], ["%{", OTHER_TABLE, "%}"]]))
    assert_same_flow("\n".join(lines), M)


@pytest.mark.parametrize(
    "code",
    [
        "mpc.bus(mpc.bus(:,1)==3,3) = 200;",
        "mpc.bus(3, 3) = 200;",
        "mpc.gen(2, :) = [];",
        "mpc.branch(:, 4) = mpc.branch(:, 4) + 1;",
        "mpc.bus = mpc.bus * 2;",
        "mpc.bus = [1 3 0 0 0 0 1 1 0 230 1 1.1 0.9]';",
        "mpc.gen = [1 100 0 999 -999 1 200 1 200 0] * 2;",
        "mpc.('baseMVA') = 50;",
        "mpc = loadcase('case9');",
        "mpc = toggle_dcline(mpc, 'on');",
        "eval('mpc.baseMVA = 50');",
        "my_changes",
        "x = my_changes();",
        "mpc.note = evalc('mpc.baseMVA = 50');",
        "if false, mpc.baseMVA = 50; end",
        "for k = 1:2\nmpc.baseMVA = 50;\nend",
        "y = x'; mpc.bus(3, 3) = 200; % '",
        "mpc.bus(:, 3) = mpc.bus(:, 3) * 2; mpc.baseMVA = 50;",
        "pi = 3; mpc.baseMVA = pi * 10;",
        "sqrt = [5 6 7];",
    ],
)
def test_code_that_is_not_understood_is_refused_with_its_line(code):
    with pytest.raises(InputError, match=r"^g\.m: line 21: this is MATLAB code.*savecase"):
        read(f"{M}%{{\n%}}\nscale = 2;\n{code}\nother = 3;\n")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ((LOAD, "3 1 150"), "line 7: this row of mpc.bus has 12 columns, but its first has 13"),
        ((LOAD, "3 1 150 - 30"), "line 7: .*14 columns|line 7: '-' is not a number"),
        ((LOAD, "3 1 Pd 30"), "line 7: 'Pd' is not a number"),
        ((LOAD, "3 1 1.5.0 30"), r"line 7: .*1\.5\.0"),
        ((LOAD, "3 1 2^3^2 30"), "line 7: .*is not a number"),
        ((LOAD, "3 1 NaN 30"), "line 7: a record at bus 3 holds nan"),
        ((LOAD, "3 5 150 30"), "line 7: a bus's type"),
        ((LOAD, "3.5 1 150 30"), "line 7: a bus number is a whole number"),
        ((LOAD, "2 1 150 30"), "line 7: .*duplicate"),
        (("2 3 0 0.1", "2 4 0 0.1"), "line 15: .*unknown bus 4"),
        (("2 3 0 0.1", "2 2 0 0.1"), "line 15: a branch joins bus 2 to itself"),
        (("1 -360 360;\n]", "2 -360 360;\n]"), "line 16: a branch's status"),
        (("360;\n];", "360;"), "line 13: a bracket .* is never closed"),
        (("mpc.gen", "%{\nmpc.gen"), "line 9: this block comment never ends"),
        (("mpc.gen", "mpc.Gen"), "does not set mpc.gen.*Letter case"),
        (("= 100", "= 0"), "line 3: baseMVA is 0"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(changes, cause):
    with pytest.raises(InputError, match=cause):
        read(edited(M, *changes))


def test_the_last_set_point_of_a_bus_holds():
    text = (GRIDS / "two_setpoints.m").read_text()
    assert flow(text).voltage_pu[1] == 1.04
    assert "bus 2 differ in their voltage set points" in notes(text)
    assert flow(edited(text, "1.04 200 1", "1.04 200 0")).voltage_pu[1] == 1


def test_a_set_point_of_zero_is_taken_as_one_with_a_note():
    text = edited((GRIDS / "two_setpoints.m").read_text(), "1.04 200 1", "0 200 1")
    assert flow(text).voltage_pu[1] == 1
    assert "set point of 0 at bus 2" in notes(text)


def test_the_first_generator_bus_stands_in_for_a_swing_bus_that_is_off():
    text = (GRIDS / "swing_off.m").read_text()
    assert flow(text).generated_pu.real == pytest.approx([1.5])
    assert "balances the grid, as in MATPOWER: bus 2" in notes(text)


def test_the_first_machine_of_the_swing_bus_balances_the_grid():
    text = edited(M, "1 100 0 999", "1 10 0 999 -999 1 50 1 50 0;\n1 20 0 999")
    assert flow(text).generated_pu.real == pytest.approx([0.8, 0.2, 0.5])


def test_every_swing_bus_keeps_its_angle():
    solved = flow(edited(M, "2 2 0 0", "2 3 0 0"))
    assert solved.angle_rad[1] == 0
    assert solved.generated_pu.real == pytest.approx([0.75, 0.75])


def test_a_transformer_may_shift_the_phase_by_150_degrees():
    solved = flow((GRIDS / "shift150.m").read_text())
    assert solved.voltage_pu[2] == pytest.approx(0.95625, abs=5e-6)
    assert np.degrees(solved.angle_rad[2]) == pytest.approx(-164.764, abs=5e-4)


@given(st.integers(-180, 180), st.booleans())
def test_a_shift_on_a_radial_branch_changes_only_angles(degrees, machine_behind_it):
    text = (GRIDS / "shift150.m").read_text()
    if machine_behind_it:
        text = edited(text, LOAD, "3 2 150 30", "2 50 0", "3 50 0")
    shifted, plain = (flow(edited(text, "1 150 1", f"1 {x} 1")) for x in (degrees, 0))
    np.testing.assert_allclose(shifted.voltage_pu, plain.voltage_pu, atol=1e-9)
    np.testing.assert_allclose(shifted.generated_pu, plain.generated_pu, atol=1e-9)


def test_a_dc_line_is_two_fixed_injections_with_matpowers_losses():
    text = M + "mpc.dcline = [2 3 1 40 0 -5 8 1 1 0 99 -9 9 -9 9 1 0.05; 1 3 0 " + "9 " * 14 + "];"
    assert_same_flow(text, edited(M, "2 2 0 0", "2 2 40 5", LOAD, "3 1 113 22"))
    assert "fixed injections: -40.0 MW at bus 2 and 37.0 MW at bus 3" in notes(text)


def test_what_is_left_out_is_noted():
    spare = "4 4 70 9 0 0 1 1 0 230 1 1.1 0.9;\n5 1 0 0 0 0 1 1 0 230 1 1.1 0.9;\n"
    text = edited(M, LOAD, spare + LOAD) + "mpc.convdc = [1 2 3];"
    assert_same_flow(text, M)
    for part in ("loads and machines: bus 4.", "left out: bus 5.", "equipment in mpc.convdc"):
        assert part in notes(text)
