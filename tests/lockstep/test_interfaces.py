"""The field's own tools, on one run: Wireshark's C37.118 dissector, CSV and MATLAB files."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pdc
import pytest
from scipy.io import loadmat
from testbed import AGENTS, F3, FLCGRID, NO_LEARNING, Up, act, fault, wait_for


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    port = pdc.free_port()
    events = [fault(6, **F3), act(7, "spoof", "agent-2") | {"bias": 4.0, "for_s": 0.1}]
    scenario = {"duration_s": 14, "learning": NO_LEARNING, "events": events}
    scratch = tmp_path_factory.mktemp("interfaces")
    with Up(scratch, "--lockstep", "--pmu-port", port, scenario=scenario) as run:
        with wait_for(lambda: pdc.connect(port)) as client, pdc.connect(port, 1) as deaf:
            deaf.sendall(pdc.command(pdc.START, version=2))
            unanswered = 2 * pdc.command(pdc.SEND_CFG_2, id_code=7) + pdc.command(pdc.SEND_CFG_3)
            words = pdc.SEND_HEADER, pdc.SEND_CFG_1, pdc.SEND_CFG_2, pdc.START
            client.sendall(b"noise" + unanswered + b"".join(map(pdc.command, words)))
            run.stream = client.makefile("rb").read()
        return run.finish()


def flcgrid(run, *words):
    done = subprocess.run([FLCGRID, *words], cwd=run.folder.parent, capture_output=True, text=True)
    assert not done.returncode, done.stderr


def test_a_client_that_never_reads_stalls_nothing(run):
    assert run.summary["status"] == "finished"
    assert run.output.count("a C37.118 client reads too slowly") == 1


def test_a_wrong_id_code_and_an_unserved_command_are_each_explained_once(run):
    assert run.output.count("asks for ID code 7, and gets no answer. Set its ID code to 1") == 1
    assert run.output.count("ask for CFG-2 and not for CFG-3") == 1
    assert run.summary["services"]["plant"]["dropped"] == {"malformed": 1}


def test_wireshark_decodes_every_frame_with_a_good_checksum_and_the_right_values(run, tmp_path):
    if not shutil.which("tshark"):
        pytest.skip("tshark is not installed")
    frames = pdc.frames_of(run.stream)
    (tmp_path / "hex").write_text("".join(f"000000 {each.hex(' ')}\n" for each in frames))
    subprocess.run(["text2pcap", "-q", "-T", "4712,50000", "hex", "pcap"], cwd=tmp_path, check=True)
    pdml = subprocess.check_output(["tshark", "-n", "-r", "pcap", "-T", "pdml"], cwd=tmp_path)
    packets = ElementTree.fromstring(pdml).findall("packet/proto[@name='synphasor']")

    def shown(packet, name, how="show"):
        return [
            each.get(how)
            for each in packet.iter("field")
            if each.get("name") == f"synphasor.{name}"
        ]

    assert len(packets) == len(frames) > 500
    assert b"_ws.malformed" not in pdml
    assert {shown(each, "checksum.status")[0] for each in packets} == {"1"}
    assert [int(shown(each, "frtype")[0], 0) for each in packets[:5]] == [1, 2, 3, 0, 0]
    assert shown(packets[2], "rate_of_transmission") == ["60"]
    assert {shown(each, "version")[0] for each in packets} == {"1"}
    # Simulated time is not locked to UTC.
    assert {int(shown(each, "timeqal.timequalindic")[0], 0) for each in packets} == {0xF}
    assert {x for each in packets[3:] for x in shown(each, "data.sync", "value")} == {"1"}

    rows = run.table.set_index("frame").loc[14 * 60 - len(packets[3:]) :]
    frequency, phasors = [], []
    for packet in packets[3:]:
        frequency += map(float, shown(packet, "actual_frequency_value"))
        phasors += (
            re.search(r"([-\d.]+)([VA]) ∠ *([-\d.]+)", x).groups()
            for x in shown(packet, "phasor", "showname")
        )
    sizes, units, degrees = np.array(phasors).T
    assert list(units) == ["V", "A"] * len(rows)
    voltage, current = (
        (sizes.astype(float) * np.exp(1j * np.radians(degrees.astype(float)))).reshape(-1, 2).T
    )
    np.testing.assert_allclose(
        voltage, rows.voltage_pu * np.exp(1j * rows.received_delta_rad), atol=1e-3
    )
    power_pu = (voltage * current.conj()).real.reshape(-1, 10)
    terminal_pu = rows.pa_terminal_pu.to_numpy().reshape(-1, 10)
    # Pe and the terminal estimate of Pa add up to the dispatch.
    np.testing.assert_allclose((power_pu + terminal_pu)[:, [0, 5]] - [10, 6.5], 0, atol=0.02)
    turned_rad = np.diff(rows.received_delta_rad.to_numpy().reshape(-1, 10), axis=0)
    expected_hz = 60 + np.angle(np.exp(1j * turned_rad)) * 60 / (2 * np.pi)
    np.testing.assert_allclose(frequency[10:], expected_hz.ravel(), atol=1e-3)
    fractions = [int(shown(each, "fracsec_raw")[0]) for each in packets[3:]]
    np.testing.assert_allclose(fractions, rows.index.unique() % 60 / 60 * 1e6, atol=0.5)


def test_the_table_is_labelled_and_exports_whole(run):
    table = run.table
    assert list(table[table.attacked].groupby("agent").size().items()) == [("agent-2", 6)]
    assert list(table[table.faulted].frame.unique()) == list(range(360, 369))
    for name in ("t.csv", "t.mat"):
        flcgrid(run, "export", run.folder, name)
    text = pd.read_csv(run.folder.parent / "t.csv")
    matlab = loadmat(run.folder.parent / "t.mat", simplify_cells=True)
    for column in table.select_dtypes("number"):
        np.testing.assert_array_equal(text[column], table[column])
        if column not in ("frame", "t_s"):
            np.testing.assert_array_equal(matlab[column].ravel(), table[column])
    np.testing.assert_allclose(text.input_speed, np.stack(table.model_inputs)[:, 6], rtol=1e-6)
    assert list(matlab["agent"]) == AGENTS
    assert list(np.r_[[""], matlab["source_names"]][matlab["source"].astype(int).ravel()]) == list(
        table.source
    )


def test_a_comparison_shows_what_differs_and_exports_its_exhibits(run):
    other = run.folder.with_name("=<b>$\\x$")
    shutil.copytree(run.folder, other)
    path = other / "scenario.toml"
    path.write_text(path.read_text().replace("seed = 1", "seed = 7"))
    flcgrid(run, "report", run.folder, other, "--export", "both")
    flcgrid(run, "report", run.folder, "--out", "one.html", "--export", "one")
    scratch = run.folder.parent
    page = (scratch / "comparison.html").read_text()
    assert "in step in 2 of 2 runs" in page
    assert "<b>" not in page
    assert pd.read_csv(scratch / "both/settings.csv").to_numpy().tolist() == [["seed", 1, 7]]
    assert (scratch / "one/timeline.pdf").read_bytes().startswith(b"%PDF")
    assert (
        pd.read_csv(scratch / "one/faults.csv").settling_s[0]
        == run.summary["faults"][0]["settling_s"]
    )
    assert run.summary["hardware"]["cores"] >= 1
