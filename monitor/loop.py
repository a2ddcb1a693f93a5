"""Receives every service's telemetry, and files it."""

import json
import math
import os
import time
from collections.abc import Iterable
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from flcgrid import release, roster
from flcgrid.files import replace_file
from flcgrid.live.links.plant import PeerEnd
from flcgrid.live.links.telemetry import TelemetryReceiver
from flcgrid.live.service.context import Service
from flcgrid.live.service.hello import greeter
from flcgrid.live.service.pacer import between_frames, until_quiet_s
from flcgrid.results.record.events import EventReader, make_event, parse_event
from flcgrid.results.record.folder import RunFolder
from flcgrid.results.record.frames import FrameTable
from flcgrid.results.record.models import ModelFiles
from flcgrid.results.record.outages import Outages
from flcgrid.results.record.packing import is_rounded, unpack
from flcgrid.results.record.provenance import provenance
from flcgrid.results.record.room import Room
from flcgrid.results.record.rows import AGENT_ROW, PLANT_ROW
from flcgrid.scenario.events import Event
from flcgrid.scenario.inputs import inputs_of
from flcgrid.scenario.load import read_event
from flcgrid.scenario.timeline import Timeline
from flcgrid.wire.grid_pb2 import Hello, ToPlant
from flcgrid.wire.telemetry_pb2 import Telemetry

from .console.board import Board
from .console.web import serve_console
from .liveness import Change, Liveness
from .watermark import Watermark

WRITE_EVERY_S = 1.0
REMEMBERED_S = 3600.0  # outages, for the labels of rows that are yet to be written
BEHIND_S = 0.5  # beyond this it no longer waits for the control path, since the record matters more
READ_EVERY_S = 0.05  # the run's events
STOP_S = 2.0  # how long it goes on listening, if it is stopped while the run goes on
LAST_REPORTS_S = 30.0  # at a run's end, the longest that it waits for a service's last report


def serve(service: Service) -> None:
    os.nice(0 if service.scenario.lockstep else 10)  # behind the control path
    import_module("pandas")  # Arrow would load it for the first rows, slowly and between frames
    link = TelemetryReceiver(service.settings.addresses.monitor, service.validator)
    if not (state := service.join_run()):
        return
    if service.settings.supervised:
        folder = RunFolder(Path(os.environ["FLCGRID_OUT"]))
    else:
        os.umask(0o002)  # the folder's group is that of the user who started the containers
        folder = RunFolder(Path(os.environ.get("FLCGRID_RUNS", "runs"), service.run_id))
        if not folder.scenario.exists():
            folder.create(inputs_of(service.scenario))
            host = provenance("services without a launcher")
            service.event("launch", "starting", 0.0, unix_s=release.IMPORTED_UNIX_S, **host)
    service.ready(f"ready: recording to {folder.path.parent.name}/{folder.path.name}")
    if is_rounded(service.scenario):
        limit = f"It stops when its folder holds {service.scenario.max_size_mb:,g} MB (max_size_mb)"
        service.event(
            "rounded", f"the run is endless, so its table is rounded and thinned. {limit}", 0.0
        )
    board = Board(service)
    if service.settings.addresses.console:
        serve_console(service, board, folder, state)
    Monitor(service, link, folder, board).run()


class Monitor:
    def __init__(
        self, service: Service, link: TelemetryReceiver, folder: RunFolder, board: Board
    ) -> None:
        self._service, self._link, self._folder, self._board = service, link, folder, board
        # `flcgrid up` logs the events and writes the report itself, so both survive our death.
        self._alone = not service.settings.supervised
        self._table = FrameTable(folder.frames, service.scenario)
        self._models, self._room = ModelFiles(folder), Room(folder.path, service.scenario)
        self._machines = {name: i for i, name in enumerate(service.scenario.agent_names)}
        self._names = set(service.scenario.service_names)
        self._liveness = Liveness(
            time.monotonic(), service.scenario.rate, service.scenario.lockstep
        )
        self._events, self._outages = EventReader(folder.events), Outages()
        # Our own, because the service's forgets attacks soon after they end.
        self._attacks, self._ordered = Timeline(service.scenario, service.event), dict[int, Event]()
        self._plant: PeerEnd[Hello] | None = None  # once it has been told to stop
        self._behind = self._over = False
        self._watermark = Watermark(service.scenario)
        self._usage: dict[str, Any] = folder.read_usage()

    def run(self) -> None:
        service, read_s, write_s = self._service, 0.0, 0.0
        greet = greeter(service, self._watermark.hello)
        self._read_events()  # an earlier life's, whose open silences are ours to close
        down = self._board.down.values()
        self._liveness.silent_s |= {x.service: x.from_s for x in down if x.cause == "silent"}
        while not service.stopping.is_set():
            self._listen()
            service.healthy()
            if time.monotonic() > read_s:
                self._tell(self._liveness.returns())
                self._tell(self._liveness.silences(time.monotonic()))
                self._read_events()
                greet()
                read_s = time.monotonic() + READ_EVERY_S
            if time.monotonic() > write_s:
                paced = between_frames(service.time, service.scenario.rate)
                with nullcontext() if self._behind else paced:
                    stepped = service.scenario.lockstep
                    self._write(self._watermark.recorded_s if stepped else time.monotonic())
                self._watch_the_disk()
                write_s = time.monotonic() + WRITE_EVERY_S
        self._hear_last_reports()
        self._tell(self._liveness.returns(all_in=True))
        self._conclude()

    def _hear_last_reports(self) -> None:
        """However far behind we are, and however slow a busy machine makes the others."""
        others = set(self._service.scenario.launched) - {roster.MONITOR}
        stopped_s = heard_s = time.monotonic()
        while True:
            heard_s = time.monotonic() if self._listen() else heard_s
            self._read_events()
            down = self._board.down.keys()
            ending = self._over or self._behind or roster.PLANT in down
            give_up_s = heard_s + LAST_REPORTS_S if ending else stopped_s + STOP_S
            if not others - self._liveness.ended - down or time.monotonic() > give_up_s:
                return

    def _listen(self) -> bool:
        """True if another service has reported."""
        service, heard = self._service, False
        for report in self._link.receive(timeout_s=READ_EVERY_S):
            if report.run_id == service.run_id:
                heard |= report.service != roster.MONITOR
                if report.service == roster.PLANT:
                    self._behind = service.time.now_s() - report.t_s > BEHIND_S
                if not self._behind:
                    time.sleep(until_quiet_s(service.time, service.scenario.rate))
                self._file(report)
        return heard

    def _file(self, report: Telemetry) -> None:
        name, now_s = report.service, time.monotonic()
        if name not in self._names:
            return
        for line in report.events if self._alone else ():
            if not (event := parse_event(line, name)):
                self._service.validator.drop("malformed")
            elif event["kind"] != "due":
                self._folder.add_event(event)
        if not report.life:
            return  # from its keeper
        self._liveness.heard(name, report.t_s, report.last, now_s)
        self._watermark.heard(name, report.t_s)
        self._board.report(report)
        self._file_rows(name, report.rows, report.t_s if self._service.time.stepped else now_s)
        self._usage[f"{name}/{report.life}"] = {
            "last": report.last,
            "cpu_s": report.cpu_s,
            "memory_mb": report.memory_mb,
            "dropped": dict(report.dropped),
            "links": {
                link: [each.messages, each.bytes, each.lost, each.wire_bytes]
                for link, each in report.links.items()
            },
        }
        if name == roster.FL_SERVER:
            self._models.add_rounds(report.models)
        elif not all(self._models.add_final(*each) for each in report.models.items()):
            self._service.validator.drop("malformed")

    def _file_rows(self, name: str, content: bytes, now_s: float) -> None:
        if not content:
            return
        rows = unpack(content, PLANT_ROW if name == roster.PLANT else AGENT_ROW)
        if rows is not None and name == roster.PLANT:
            frames = rows.reshape(-1, len(self._machines))
            self._table.add_plant(frames, now_s)
            self._board.recent.add_plant(frames)
            for agent, own in zip(self._machines, frames.T, strict=True):
                self._liveness.served(agent, own["frame"], own["latency_ms"])
        elif rows is None or name not in self._machines or not (abs(rows["frame"]) < 2**53).all():
            self._service.validator.drop("malformed")
        else:
            self._table.add_agent(self._machines[name], rows, now_s)
            self._liveness.served(roster.CENTRAL, rows["frame"], rows["query_ms"])
            self._models.add_used(rows["model_version"])
            self._board.recent.add_agent(self._machines[name], rows)

    def _tell(self, changes: Iterable[Change]) -> None:
        for name, kind, since_s, dated_by in changes:
            message = f"{name} {'is back' if kind == 'back' else 'has gone silent'}"
            lost = (name, kind) == (roster.PLANT, "silent")
            message += ": unless it resumes, the run has failed" * lost
            message += f", as of {since_s:.2f} s" * (name != roster.PLANT)
            t_s = since_s if name == roster.PLANT else None  # our clock may have run on without it
            details = {"target": name, "since_s": since_s, "dated_by": dated_by}
            if self._alone and self._service.stopping.is_set():  # we would not hear it any more
                now_s = self._service.time.now_s()
                self._folder.add_event(make_event(roster.MONITOR, kind, message, now_s, **details))
            else:
                self._service.event(kind, message, t_s, **details)
            if lost:
                self._conclude()

    def _read_events(self) -> None:
        events = list(self._events.new())
        for event in events:
            self._over |= event["kind"] == "end"
            self._watermark.event(event)
            self._outages.add(event)
            self._board.event(event)
            if event["kind"] == "order":
                self._ordered[event["id"]] = read_event(json.dumps(event["event"]))
                self._attacks.ordered(self._ordered)
        if events:
            self._outages.forget_before(self._service.time.now_s() - REMEMBERED_S)
            self._board.outages(self._outages.all(), self._ordered.values())

    def _write(self, now_s: float) -> None:
        self._table.write(now_s, self._outages.all(), self._attacks)
        replace_file(self._folder.usage, json.dumps(self._usage).encode())

    def _watch_the_disk(self) -> None:
        service = self._service
        if cause := self._room.lack():
            if not self._plant:
                service.event(
                    "failure", f"the run stops, with all of it recorded: {cause}", fatal=True
                )
                self._plant = PeerEnd(
                    service.settings.addresses.plant, service.validator, Hello, False
                )
            self._plant.send(ToPlant(stop=True))

    def _conclude(self) -> None:
        self._read_events()
        self._write(math.inf)
        if self._alone:
            from flcgrid.results.report.finish import finish  # slow to load, and needed only now

            finish(self._folder)
            where = f"{self._folder.path.parent.name}/{self._folder.path.name}"
            self._service.event("report", f"the report is {where}/{self._folder.report.name}")
