"""The console in a real browser. The tests share one run, and follow each other."""

import http.server
import re
import threading
import tomllib
from pathlib import Path

import psutil
import pytest
import requests
from playwright.sync_api import expect
from testbed import Up, fault, wait_for

from flcgrid.scenario.load import load_scenario

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def run(page, tmp_path_factory):
    scenario = {"duration_s": float("inf"), "rate": 20, "events": [fault(0.5, bus=16)]}
    with Up(tmp_path_factory.mktemp("console"), scenario=scenario) as run:
        run.until("start")
        printed = re.search(r"attack it at ((http://127.0.0.1:\d+/)(\w{32})/)\n", run.output)
        run.url, run.origin, run.token = printed.groups()
        page.goto(run.url)
        yield run


def test_it_shows_the_grid_and_the_services_on_one_screen(run, page):
    expect(page.locator("#summary")).to_contain_text("10 of 10 generators steered by the centre")
    expect(page.locator("#services")).to_contain_text(re.compile(r"PMU frames1[67] kB/s"))
    assert page.locator("#grid [data-line]").count() == 46
    assert page.locator("#services [data-service]").count() == 13
    overflow = "e => [e.scrollWidth - e.clientWidth, e.scrollHeight - e.clientHeight]"
    assert page.locator("html").evaluate(overflow) == [0, 0]


def test_one_click_kills_the_centre_and_one_faults_a_line(run, page):
    run.until("round", round=3)  # with a disturbance to learn from, for the poison below
    page.click("text=Kill the centre")
    expect(page.locator("#grid [data-state=flc]")).to_have_count(10)
    expect(page.locator("[data-service=central]")).to_contain_text("killed")
    page.locator('[data-line="21-22"]').click()
    expect(page.locator("#grid [data-state=fault]")).to_have_text("22")
    expect(page.locator("#grid [data-state=open]")).to_have_attribute("data-line", "21-22")
    page.click("text=Restart the centre")
    expect(page.locator("#grid [data-state=cpfl]")).to_have_count(10)


def test_links_can_be_impaired_and_cut_and_an_agent_poisoned(run, page):
    for link, button in (("agent-2/fl-server", "#impair"), ("agent-4/plant", "#cut")):
        page.select_option("#link", link)
        page.click(button)
    page.click("[data-machine=G7]")
    page.click("#poison")
    expect(page.locator("#services [data-state=impair]")).to_have_text("agent-2/fl-server")
    expect(page.locator("#services [data-state=cut]")).to_have_text("agent-4/plant")
    expect(page.locator("#grid [data-state=down]")).to_have_attribute("data-machine", "G4")
    expect(page.locator("#story")).to_contain_text("agent-7 sent a poisoned update")
    page.click("#end")
    expect(page.locator("#attacks")).to_be_empty()


def test_the_plots_hold_the_tables_peaks_and_mark_the_events(run, page):
    sources = page.evaluate(
        """() => Bokeh.documents.map((each) => each.roots()[0].renderers.map((x) => x.data_source))
            .map(([marks, lines]) => [marks.data.x, lines.data.ys.map(
                (y) => [...y].filter(isFinite))])"""
    )
    speed, _, storage, pa, latency, loss, voltage = (curves for _, curves in sources)
    assert max(speed[5]) == pytest.approx(60 * (1 + run.rows(0, 99, ["agent-6"]).omega_pu.max()))
    assert min(storage[5]) == pytest.approx(run.rows(0, 99, ["agent-6"]).storage_pu.min())
    assert max(pa[0]) == pytest.approx(run.rows(0, 99, ["agent-7"]).pa_true_pu.max())
    assert min(voltage[5]) == pytest.approx(run.rows(0, 99, ["agent-6"]).voltage_pu.min(), abs=1e-6)
    assert len(latency[0]) > 20
    assert set(loss[0]) <= {each["loss"] for each in run.events("round")} and loss[0]  # noqa: PT018
    assert all(run.events("fault")[0]["t_s"] in marks for marks, _ in sources)


def test_what_was_done_is_saved_as_a_scenario(run, page):
    page.click("#save")
    expect(page.locator("#reply code")).to_have_text(f"flcgrid up {run.folder}/by-hand.toml")
    with page.expect_download() as download:
        page.click("text=Download")
    saved = tomllib.loads(download.value.path().read_text())["events"][1:]
    assert saved == [each["event"] for each in run.events("order")]
    assert len(load_scenario(run.folder / "by-hand.toml").events) == 8


def test_users_text_stays_text_and_nothing_comes_from_elsewhere(run, page):
    page.locator("#service").evaluate("e => e.add(new Option('<img src=x>', undefined, 1, 1))")
    page.click("#kill")
    expect(page.locator("#reply")).to_contain_text("there is no service '<img src=x>'")
    assert not page.locator("img").count()
    assert all(url.startswith(run.url) for url in page.requested)
    assert not page.troubles


@pytest.mark.parametrize(
    ("verdict", "words"), [("off-frequency", "has run away"), ("islanded", "has split")]
)
def test_a_lost_grid_is_named(run, page, verdict, words):
    state = requests.get(f"{run.url}state").json() | {"lost": verdict}
    with page.route("**/state", lambda route: route.fulfill(json=state)):
        expect(page.locator("#verdict")).to_contain_text(words)


def test_without_the_token_nothing_is_shown_ordered_or_saved(run, page):
    orders, kill = len(run.events("order")), {"action": "kill", "target": "central"}
    for wrong in ("", f"{'0' * 32}/", f"{run.token[:-1]}/", f"{run.token}0/", "é/"):
        answers = [requests.get(f"{run.origin}{wrong}{path}") for path in ("state", "layout")]
        answers += [requests.post(f"{run.origin}{wrong}{x}", json=kill) for x in ("order", "save")]
        assert [each.status_code for each in answers] == [403] * 4
    assert len(run.events("order")) == orders
    page.goto(run.origin)
    expect(page.locator("body")).to_contain_text("This address lacks the token of the run")


def test_the_printed_address_outlives_a_restart_of_the_monitor(run):
    assert requests.post(f"{run.url}order", json={"action": "restart", "target": "monitor"}).ok
    wait_for(lambda: run.output.count("attack it at") == 2)
    assert run.output.count(run.url) == 2
    assert requests.get(f"{run.url}state").json()["t_s"] >= 0


def test_no_secret_is_where_another_user_could_read_it(run):
    assert (run.folder / "console.url").read_text() == run.url
    assert {each["url"] for each in run.events("console")} == {run.origin}
    assert requests.get(run.url).headers["referrer-policy"] == "no-referrer"
    state = Path(run.service("flcgrid plant").environ()["FLCGRID_STATE"])
    assert state.stat().st_mode & 0o777 == 0o700
    files = [x for x in run.folder.rglob("[!.]*") if x.is_file()]
    secret = [x for x in files if re.search(f"{run.token}|PRIVATE KEY".encode(), x.read_bytes())]
    assert [(x.name, x.stat().st_mode & 0o777) for x in secret] == [("console.url", 0o600)]
    assert not any(run.token in " ".join(each.cmdline()) for each in run.processes())


def test_every_port_is_on_loopback(run):
    sockets = [each for process in run.processes() for each in process.net_connections("tcp")]
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert len(listening) == 6
    assert {each.ip.removeprefix("::ffff:") for each in listening} == {"127.0.0.1"}


def test_another_sites_page_cannot_use_the_controls_even_with_the_token(run, page):
    orders, kill = len(run.events("order")), {"action": "kill", "target": "central"}
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
    outcomes = page.evaluate(
        """([url, kill]) => Promise.allSettled(
            [{mode: "no-cors"}, {headers: {"content-type": "application/json"}}]
            .map((how) => fetch(url, {method: "POST", body: JSON.stringify(kill), ...how})))""",
        [f"{run.url}order", kill],
    )
    assert [each["status"] for each in outcomes] == ["rejected"] * 2
    for status, request in (
        (403, {"json": kill, "headers": {"origin": "http://elsewhere.test"}}),
        (400, {"json": kill, "headers": {"host": "elsewhere.test"}}),
        (403, {"data": kill}),
        (400, {"json": [kill]}),
        (400, {"json": kill | {"target": "x" * 20_000}}),
    ):
        assert requests.post(f"{run.url}order", **request).status_code == status
    assert "frame-ancestors 'none'" in requests.get(run.url).headers["content-security-policy"]
    assert len(run.events("order")) == orders


def test_the_finished_folder_holds_no_token(run):
    run.process.terminate()
    run.process.wait(120)
    files = [each for each in run.folder.rglob("*") if each.is_file()]
    assert run.folder / "report.html" in files
    assert not [each for each in files if run.token.encode() in each.read_bytes()]
