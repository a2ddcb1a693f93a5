"""MATPOWER and PSS/E files, and machine data for them."""

import json
import re
from contextlib import suppress
from dataclasses import astuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from testbed import EXAMPLES, ROOT, TRIANGLE

import flcgrid
from flcgrid.dynamics.parameters import machine_parameters
from flcgrid.dynamics.presets import PRESETS
from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.errors import InputError
from flcgrid.network.files.read import read_case
from flcgrid.network.powerflow import power_flow
from flcgrid.network.topology import bridges

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RAW, DYR = ((ROOT / "tests/grids" / f"awkward.{x}").read_text() for x in ("raw", "dyr"))
M, CSV = ((EXAMPLES / f"triangle.{x}").read_text() for x in ("m", "csv"))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(typical=False, **texts):
        folder = tmp_path_factory.mktemp("grid")
        for suffix, text in texts.items():
            (folder / f"g.{suffix}").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_case(*(folder / f"g.{suffix}" for suffix in texts), typical=typical)

    return read


def after(section, record):
    return RAW.replace(f"BEGIN {section} DATA\n", f"BEGIN {section} DATA\n{record}\n")


def assert_same(case, clean):
    np.testing.assert_equal(astuple(case)[1:-1], astuple(clean)[1:-1])


def test_the_hard_cases_give_pypowers_power_flow(read):
    """PYPOWER 5.1 solved the same grid, converted to per unit separately."""
    flow = power_flow(read(raw=RAW, dyr=DYR))
    volts = [1.02, 1.01, 1.0, 1.0281604, 1.0346418, 0.999026, 1.0010463, 0.999437]
    degrees = [0, 0.940367, -11.867911, -3.509652, -3.796984, -7.390202, -11.082302, -11.882641]
    np.testing.assert_allclose(flow.voltage_pu, volts, atol=1e-7)
    np.testing.assert_allclose(np.degrees(flow.angle_rad), degrees, atol=1e-6)
    np.testing.assert_allclose(flow.generated_pu.real[1:], [0.6, 0.35, 0], atol=1e-10)
    assert flow.generated_pu[1].imag == pytest.approx(2 * flow.generated_pu[2].imag)  # by rating


def test_machines_come_to_the_system_base_and_the_notes_say_what_is_left_out(read):
    case = read(raw=RAW, dyr=DYR)
    parameters = machine_parameters(ReducedGrid(case), PRESETS["physical"])
    assert case.machine_labels == ["10", "20", "20_2", "35"]
    np.testing.assert_allclose(case.machines.inertia_s, [8, 3, 1.75, 0.45])
    np.testing.assert_allclose(case.machines.transient_reactance_pu, [0.14, 0.25, 0.64, 0.35 / 0.3])
    np.testing.assert_allclose(parameters.damping_pu, [3, 1, 1, 0.15])
    assert (parameters.angle_rate, parameters.band_pu) == pytest.approx((100 * np.pi, 0.02 / 50))
    assert parameters.storage_limit_pu[3] == pytest.approx(0.5 * 0.1 * 0.3)  # the condenser's
    assert re.search(r"bus 10000.*GENROU and GENSAL.*1 SEXS", " ".join(case.notes))
    assert case.branch_ends(case.branch_index("100-300:2")) == (300, 100)


@pytest.mark.parametrize("ids", ["213", "321", "1X2"])
def test_a_machine_gets_the_record_with_its_own_id(read, ids):
    raw, dyr = RAW, DYR
    for old, new in zip("AXB", ids, strict=True):
        raw, dyr = raw.replace(f"20,'{old}'", f"20,'{new} '"), dyr.replace(f"' {old} ", f"' {new} ")
    assert_same(read(raw=raw, dyr=dyr), read(raw=RAW, dyr=DYR))


@pytest.mark.parametrize("version", ["psse34", "psse35"])
def test_later_versions_give_the_same_grid(read, version):
    import powerio

    later = powerio.emit(powerio.parse(ROOT / "tests/grids/awkward.raw"), version).text
    flows = [power_flow(read(raw=each, dyr=DYR)) for each in (RAW, later)]
    np.testing.assert_allclose(flows[0].generated_pu, flows[1].generated_pu, atol=1e-9)


SAVED = {
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "empty rows": lambda text: re.sub(r"\n(?=[0-9 E])", "\n\n", text) + "\n\n",
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_every_kind_of_file_may_be_saved_another_way(read, saved):
    assert_same(read(raw=saved(RAW), dyr=saved(DYR)), read(raw=RAW, dyr=DYR))
    assert_same(read(m=saved(M), csv=saved(CSV)), read(m=M, csv=CSV))


def test_pss_e_needs_neither_comments_nor_capitals(read):
    clean = read(raw=RAW, dyr=DYR)
    assert_same(read(raw=re.sub(r"(?m)^0 /.*", "0", RAW), dyr=DYR), clean)
    assert_same(read(raw=RAW.lower(), dyr=DYR.lower().replace("  ", ", ")), clean)


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        "Machines of my bus system,,\n,,\n" + CSV + ",,,\n# the end\n",
        CSV.replace("name,bus,h_s", " Name , BUS ,H (s)"),
        CSV.replace("0.25", '"0,25"').replace("\n", ",\n"),
    ],
)
def test_a_spreadsheets_table_reads_the_same(read, text):
    assert_same(read(m=M, csv=text), read(m=M, csv=CSV))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"m": M}, r"no inertia for the machines at bus 1, 2 and 3.*--machines.*--typical"),
        ({"raw": RAW, "dyr": DYR.replace("'GENCLS' B", "'REGCA1' B")}, r"20 \(id B\), only REGCA1"),
        ({"raw": after("FACTS DEVICE", "'F',300,0,1")}, "FACTS"),
        ({"raw": RAW[:1500]}, "cut short"),
        ({"raw": RAW.replace(" 33,", " 26,")}, "line 1: .*version 26, and flcgrid reads 29 to 36"),
        ({"m": M.replace("0.08 0    0 0 0 1 0 1", "0.08 0 0 0 0 1 0 0")}, "2 islands"),
        ({"raw": RAW.replace("20.0,3,", "20.0,2,")}, "no swing bus"),
        ({"raw": RAW.replace("20,'X'", "20,'A'"), "dyr": DYR}, "lines 22 and 23 .* machine A"),
        ({"m": M, "csv": CSV.replace("damping_pu", "dampng_pu")}, "mean 'damping_pu'"),
        ({"m": M, "csv": CSV.replace("West,3", "West,4")}, "line 4: g.m has no machine at bus 4"),
        ({"m": M, "csv": CSV.replace("6.0", "6,0")}, "line 2: .*semicolons"),
        ({"m": M, "csv": CSV.replace("250", '"1,250"')}, "may be thousands"),
        ({"m": M, "csv": CSV.replace("6.0", "0")}, "H is 0"),
        ({"m": M, "csv": " \n"}, "g.csv: it is empty"),
        ({"m": M, "csv": CSV.encode("utf-16")}, "not UTF-8"),
        ({"raw": RAW, "dyr": DYR.replace("3.5 2.0", "3,5 2,0")}, "line 4: GENCLS takes 2 numbers"),
        ({"raw": RAW, "dyr": DYR.replace("5.0 /", "5.0")}, "line 2: a slash is missing"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(read, files, cause):
    with pytest.raises(InputError, match=cause):
        read(**files)


def test_a_power_flow_that_fails_says_where(read):
    with pytest.raises(InputError, match=r"does not converge: bus 5 is off by"):
        power_flow(read(m=M.replace("110 30", "4000 30"), csv=CSV))


def ring(buses, machines):
    tables = {
        "bus": (f"{i} {3 if i == 1 else 2} 1 0 0 0 1 1 0 1 1 2 0" for i in range(1, buses + 1)),
        "gen": (f"{i} 1 0 9 -9 1 100 1 9 0" for i in range(1, machines + 1)),
        "branch": (f"{i} {i % buses + 1} 0 0.01 0 0 0 0 0 0 1 0 0" for i in range(1, buses + 1)),
    }
    rows = (f"mpc.{name} = [{';'.join(each)}];" for name, each in tables.items())
    return "\n".join(["mpc.baseMVA = 100;", *rows])


def test_a_grid_beyond_the_limits_is_refused(read):
    with pytest.raises(InputError, match="25,001 buses, and the limit is 25,000"):
        read(m=ring(25_001, 1))
    with pytest.raises(InputError, match="5,001 machines, and the limit is 5,000"):
        read(m=ring(5001, 5001))


@given(st.sampled_from([("raw", "dyr"), ("m", "csv")]), st.booleans(), st.data())
def test_a_damaged_file_is_refused_or_gives_a_sound_grid(read, kinds, second, data):
    texts = {kind: {"raw": RAW, "dyr": DYR, "m": M, "csv": CSV}[kind] for kind in kinds}
    pieces = re.split(r"([\s,;]+)", texts[kinds[second]])
    junk = st.sampled_from(["", "0", "-1", "nan", "inf", "1e300", "'", '"', "/", "\n", ",", "20"])
    for _ in range(data.draw(st.integers(1, 3))):
        pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(junk | st.text(max_size=3))
    with suppress(InputError):
        grid = ReducedGrid(read(**texts | {kinds[second]: "".join(pieces)}))
        assert np.isfinite([grid.mechanical_pu, grid.rest_angle_rad, grid.size_pu]).all()


CLASSICAL_F3 = {"preset": "physical", "fault": "F3", "controller": "cpfl"}


def test_every_public_grid_loads_and_rests(cases):
    grids = [*cases.glob("*.m"), *cases.glob("*.raw"), cases / "ACTIVSg200.RAW"]
    assert len(grids) >= 9
    for path in grids:
        dynamics = next(cases.glob(f"{path.stem}[._]*dyr"), None)
        files = {"case": path, "machines": dynamics, "typical": True}
        run = flcgrid.simulate(**files, preset="physical", duration=1.5)
        assert (run.verdict, run.settling_s) == ("stable", 0)
        assert np.abs(run.omega_pu).max() < 1e-12
        case = read_case(path, typical=True)
        graph = nx.MultiGraph(np.c_[case.branches.start, case.branches.end].tolist())
        ends = {frozenset((case.branches.start[i], case.branches.end[i])) for i in bridges(case)}
        assert ends == set(map(frozenset, nx.bridges(graph)))


def test_kundur_matches_andes(run, cases, reference):
    files = f"--case {cases}/kundur.raw --machines {cases}/kundur_gencls.dyr"
    expected = pd.read_csv(reference / "kundur_bus8.csv")
    fault = f"--fault-bus 8 --trip 7-8 --clear-after 0.1 --duration {expected.t.max()}"
    run(f"simulate {files} {fault} --controller none --csv out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")[expected.columns], expected, atol=1e-3)


def test_ieee39_from_files_is_the_built_in_grid(read, reference):
    """The same test without the public file: the built-in tables, written as a MATPOWER case."""
    folder = ROOT / "flcgrid/network/ieee39"
    buses, lines, units = (
        pd.read_csv(folder / f"{x}.csv") for x in ("buses", "branches", "machines")
    )
    kinds = dict.fromkeys(units.bus, 2) | {31: 3}
    tables = {
        "bus": (
            f"{x.bus} {kinds.get(x.bus, 1)} {x.load_mw} {x.load_mvar} 0 0 1 1 0 345 1 2 0"
            for x in buses.itertuples()
        ),
        "gen": (f"{x.bus} {x.power_mw} 0 0 0 {x.voltage_pu} 100 1 0 0" for x in units.itertuples()),
        "branch": (
            f"{x.from_bus} {x.to_bus} {x.r_pu} {x.x_pu} {x.b_pu} 0 0 0 {x.tap} 0 1"
            for x in lines.itertuples()
        ),
    }
    text = "".join(f"mpc.{name} = [{';'.join(rows)}];" for name, rows in tables.items())
    case = read(m=f"mpc.baseMVA = 100; {text}", csv=(reference / "ieee39_machines.csv").read_text())
    runs = [flcgrid.simulate(**CLASSICAL_F3, case=each) for each in ("ieee39", case)]
    pd.testing.assert_frame_equal(runs[0].trajectory(), runs[1].trajectory(), atol=1e-9)


def test_case39_with_the_machine_table_is_the_built_in_grid(cases, reference):
    files = {"case": cases / "case39.m", "machines": reference / "ieee39_machines.csv"}
    runs = [flcgrid.simulate(**CLASSICAL_F3, **each) for each in ({}, files)]
    pd.testing.assert_frame_equal(runs[0].trajectory(), runs[1].trajectory(), atol=1e-9)


def test_a_model_is_trained_swept_and_explained_on_another_grid(run):
    grid = "--case {case} --machines {machines}".format(**TRIANGLE)
    assert "60 Hz" in run(f"train {grid} --rounds 12 --out m").err
    learned, untrained = (
        json.loads(run(f"sweep {grid} {model} --delay 0.02 --json").out)["cases"]
        for model in ("--model m", "")
    )
    assert [each["unseen"] for each in learned].count(True) == 4
    errors = [
        np.linalg.norm([case["pa_rmse_pu"] for case in each]) for each in (learned, untrained)
    ]
    assert errors[0] < 0.7 * errors[1]
    assert "North" in run(f"explain m {grid} --fault-bus 5 --at 0.8").out
    assert "for the grid triangle.m, not ieee39" in run("simulate --model m", 2).err


def test_the_checked_in_compose_file_is_the_commands_output(run):
    assert run("compose").out == (ROOT / "docker-compose.yml").read_text()
