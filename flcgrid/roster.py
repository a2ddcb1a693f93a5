"""The testbed's services, by the names that users type."""

from typing import Literal, get_args

ServiceAction = Literal["kill", "restart", "freeze", "resume"]

SERVICE_ACTIONS: tuple[str, ...] = get_args(ServiceAction)
PAST_TENSE = {"kill": "killed", "restart": "restarted", "freeze": "froze", "resume": "resumed"}

PLANT = "plant"
CENTRAL = "central"
FL_SERVER = "fl-server"
MONITOR = "monitor"
OPERATOR = "operator"  # no service, but whoever types `flcgrid attack`
LAUNCHER = "launcher"  # in events, whoever starts and stops the services

_MODULES = {
    MONITOR: "flcgrid.monitor",
    FL_SERVER: "flcgrid.fl_server",
    CENTRAL: "flcgrid.central_controller",
    PLANT: "flcgrid.plant",
}


def agent_name(number: int) -> str:
    """Agent n controls the case's nth machine, counting from 1."""
    return f"agent-{number}"


def number_of(agent: str) -> int:
    return int(agent.removeprefix("agent-"))


def agent_names(machines: int) -> list[str]:
    return [agent_name(number) for number in range(1, machines + 1)]


def service_names(agents: list[str]) -> list[str]:
    return [*_MODULES, *agents]


def module_of(service: str) -> str:
    return _MODULES.get(service, "flcgrid.agents")
