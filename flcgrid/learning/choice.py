"""Which model a run starts from, and whether it fits the run."""

import os
from dataclasses import dataclass
from pathlib import Path

from flcgrid.errors import InputError, exact
from flcgrid.learning.model import Model, ModelCard, ModelKind, load_model
from flcgrid.learning.untrained import untrained_model
from flcgrid.plugins.given import given_object

SHIPPED, UNTRAINED = "shipped", "untrained"  # what a user may give in place of a file
IN_A_SCENARIO = 'network = "{0}" in [learning], or --network {0} to `up`'


def model_in(source: str | Path) -> Model:
    """In a file, or given from Python."""
    return given_object(source) or load_model(Path(source))


def card_in(given: object) -> ModelCard | None:
    """That of a model's file, or of a model from Python. None for a word such as "shipped"."""
    if isinstance(given, str | os.PathLike) and not given_object(given):
        is_file = str(given) not in (SHIPPED, UNTRAINED) and Path(given).is_file()
        return load_model(Path(given)).card if is_file else None
    model = given_object(given) if isinstance(given, str) else getattr(given, "model", given)
    return model.card if isinstance(model, Model) else None


def refuse_unnamed_network(model: Model, named: str | None, how: str = "--network {0}") -> None:
    """A model's file is data, so the module in its card runs only if the user has named it too."""
    if model.runs_in_torch and model.card.form != named:
        raise InputError(
            f"the model's network is {model.card.form}, and a model's file alone may not run code. "
            f"If you trust that module, name it too: {how.format(model.card.form)}."
        )


@dataclass(frozen=True)
class ModelRequirements:
    kind: ModelKind
    grid: str
    preset: str
    rate: float
    network: str = "chebykan"  # of an untrained model

    @property
    def shipped(self) -> Path:
        name = f"{self.kind}_{self.grid}_{self.preset}.safetensors"
        return Path(__file__).with_name("models") / name

    def misfit(self, model: Model) -> str | None:
        card = model.card
        for name, its, wanted in (
            ("controller", card.kind, self.kind),
            ("grid", card.grid, self.grid),
            ("preset", card.preset, self.preset),
        ):
            if its != wanted:
                return f"is a model for the {name} {its}, not {wanted}"
        if not card.rates[0] <= self.rate <= card.rates[1]:
            rates = map(exact, (*card.rates, self.rate))
            return "is a model for {} to {} frames/s, not {}".format(*rates)
        return None if model.finite else "holds numbers that are not finite"

    def default(self) -> str:
        """The shipped model, where there is one that fits."""
        fits = self.shipped.exists() and not self.misfit(load_model(self.shipped))
        return SHIPPED if fits else UNTRAINED

    def load(self, source: str | Path, seed: int) -> Model:
        if self.kind == "flc-policy" and self.preset != "detailed":
            raise InputError(
                "flc-policy commands storage at the bus, so it needs the detailed preset."
            )
        if self.kind == "flc-policy" and self.network != "chebykan":
            raise InputError(f"the network of flc-policy is a chebykan, not {self.network}.")
        if str(source) == UNTRAINED:
            return untrained_model(self.kind, self.grid, self.preset, self.rate, seed, self.network)
        shipped = str(source) == SHIPPED
        if shipped and not self.shipped.exists():
            raise InputError(
                f"no {self.kind} model ships for {self.grid} in the {self.preset} preset. "
                "Make one with `flcgrid train`."
            )
        model = load_model(self.shipped) if shipped else model_in(source)
        if reason := self.misfit(model):
            which = (
                "the shipped model"
                if shipped
                else "the given model"
                if given_object(source)
                else source
            )
            raise InputError(f"{which} {reason}.")
        return model
