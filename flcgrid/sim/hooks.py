"""Runs a user's controller and network from inside the compiled closed loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control import closed_loop as column
from flcgrid.control import own_controller as controller
from flcgrid.control.estimates import LEARNED_PU, OBSERVER_PU, SCALE, Estimate, Reading, residual
from flcgrid.control.law import ControllerParameters
from flcgrid.control.machine import Mailbox
from flcgrid.learning.model import Model
from flcgrid.network.case import Case
from flcgrid.plugins.callbacks import Callbacks
from flcgrid.plugins.load import load
from flcgrid.plugins.names import is_plugin
from flcgrid.plugins.watched import Convert, Limit, Watched, as_command, as_number
from flcgrid.scenario.choices import Choice, neighbours_of
from flcgrid.scenario.options import Control


@dataclass(frozen=True)
class Fallback:
    """A plug-in that was given up on one machine."""

    generator: str
    plugin: str
    t_s: float
    cause: str


class Hooks:
    """It owns the table that the plug-ins work on, with a row for each machine."""

    def __init__(self, case: Case, machines: list[ControllerParameters], deadline_s: float) -> None:
        self._case, self._machines, self._limit = case, machines, Limit(deadline_s, False)
        self.table = np.zeros((len(machines), column.OWN_MEMORY + controller.MEMORY))
        self.table[:, :OBSERVER_PU] = Reading(*[0.0] * 6)
        self.table[:, column.MACHINE : column.INPUT] = machines
        self._fallbacks: list[Fallback] = []
        self._kernel, self.callbacks = "", Callbacks()
        self._threads: list[Watched] = []

    def controllers(self, control: Control, choices: list[Choice]) -> int:
        """The address for `Agents.controller_hook`, or 0 if no machine has a plug-in."""
        own = {i: each for i, each in enumerate(choices) if is_plugin(each.controller)}
        if is_plugin(control.controller):  # even if the penetration leaves it no machine
            controller.check_controller(control.controller, control.options)
        for each in own.values():
            controller.check_controller(each.controller, each.options)
        if not own:
            return 0
        name, *others = {each.controller for each in own.values()}
        if not others and max(own) == len(own) - 1 and controller.is_kernel(name):
            return self._compiled(name, [each.options for each in own.values()])
        return self._interpreted(own, neighbours_of(control, control.agents, control))

    def _compiled(self, name: str, options: list[Mapping[str, Any]]) -> int:
        """One kernel on the first machines runs inside the loop."""
        self._kernel, shape = name, (len(options), self.table.shape[1])
        for row, its in zip(self.table, options, strict=False):
            row[column.OWN_MEMORY :] = controller.first_memory(name, its)
        return int(controller.compiled_hook(name, load(name), shape).address)

    def _interpreted(self, own: dict[int, Choice], neighbours: list[list[int]]) -> int:
        mailboxes = {i: Mailbox(self._case, i, neighbours[i]) for i in own}

        def maker(i: int) -> Callable[..., Any]:
            name, options = own[i].controller, own[i].options
            return controller.controller_for(name, options, self._machines[i], mailboxes[i])

        watched = self._watched({i: each.controller for i, each in own.items()}, maker, as_command)

        def step(table: FloatArray) -> None:
            rows = table[:, : column.COMMAND].tolist()
            given = [
                (i, (Reading(*rows[i][:OBSERVER_PU]), Estimate(*rows[i][OBSERVER_PU:])))
                for i in own
            ]
            for i, command in watched(given).items():
                table[i, column.COMMAND] = command.real
                table[i, column.REACTIVE_COMMAND] = command.imag
            for sender, mailbox in mailboxes.items():
                for receiver, values in mailbox.collect().items() if mailbox.unsent else ():
                    if receiver in mailboxes:
                        mailboxes[receiver].deliver(sender, rows[sender][0], values)

        return self._address(step)

    def network(self, model: Model, machines: list[int]) -> int:
        """The address for `Agents.network_hook`, for those that are on a learned controller."""
        from flcgrid.learning.own_network import forward_of, module_of  # loads PyTorch

        module_of(model)  # refuses one that is missing, or that the model does not fit
        forward = cache(partial(forward_of, model))  # all machines share it
        inputs = slice(column.INPUT, column.INPUT + len(model.card.inputs))
        watched = self._watched(dict.fromkeys(machines, model.card.form), lambda _: forward())

        def step(table: FloatArray) -> None:
            used = np.flatnonzero(table[:, SCALE]).tolist()
            for i, output in watched([(i, (table[i, inputs],)) for i in used]).items():
                added = residual(output.real, table[i, SCALE], self._machines[i])
                table[i, LEARNED_PU] = table[i, OBSERVER_PU] + added

        return self._address(step)

    def _watched(
        self,
        plugins: dict[int, str],
        maker: Callable[[int], Callable[..., Any]],
        convert: Convert = as_number,
    ) -> Watched:
        """`plugins` has the name for each machine that has one."""
        names, table, fallbacks = self._case.machines.names, self.table, self._fallbacks

        def tell(i: int, cause: str) -> None:
            fallbacks.append(Fallback(names[i], str(plugins[i]), float(table[i, 0]), cause))

        self._threads.append(watched := Watched(self._limit, tell, convert=convert))
        for i in plugins:
            watched.make(i, partial(maker, i))
        return watched

    def _address(self, step: Callable[[FloatArray], None]) -> int:
        return self.callbacks.address_of(lambda _: step(self.table))

    def close(self) -> None:
        """Lets the plug-ins' threads end."""
        for each in self._threads:
            each.close()

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        failures = self.table[:, column.FAILURE : column.MACHINE].tolist()
        of_kernel = (
            Fallback(name, str(self._kernel), t_s, controller.CAUSES[int(code)])
            for name, (code, t_s) in zip(self._case.machines.names, failures, strict=True)
            if code
        )
        return *self._fallbacks, *of_kernel
