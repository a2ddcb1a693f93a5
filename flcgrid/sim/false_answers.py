"""What a compromised centre makes of its answers."""

from flcgrid.arrays import FloatArray
from flcgrid.scenario.events import FalsePa
from flcgrid.scenario.own_attack import UserAttacks
from flcgrid.sim.actor import Actor


class FalseAnswers:
    def __init__(self, centre: Actor, size_pu: FloatArray) -> None:
        """`size_pu` is of every machine."""
        self._timeline = centre.timeline
        self._size_pu = size_pu[list(centre.scenario.agent_places)].tolist()
        self._names, self._rate = centre.scenario.agent_names, centre.scenario.rate
        self._own = UserAttacks(centre.timeline, centre.event, "answers")

    def apply(self, frame: int, answers_pu: FloatArray) -> None:
        """Change each agent's Pa in place, if the centre has been made to lie to it."""
        t_s, confirm = frame / self._rate, self._timeline.confirm
        for lie in self._timeline.of_kind(FalsePa, t_s):
            error_pm = lie.event.bias_pm + lie.event.ramp_pm_s * lie.age_s(t_s)
            victims = [i for i, name in enumerate(self._names) if name in lie.agents]
            for i in victims:
                answers_pu[i] += error_pm * self._size_pu[i]
            if error_pm and not self._timeline.is_confirmed(lie.id):
                name = self._names[victims[0]]
                confirm(lie.id, f"{name} was given a Pa that is off by {error_pm:.3g} Pm", t_s)
        for attack, change in self._own.having("answers", t_s) if self._own else ():
            machines = {name: i for i, name in enumerate(self._names) if name in attack.agents}
            given = {name: float(answers_pu[i]) for name, i in machines.items()}
            with self._own.guarded(attack, t_s):
                change(t_s, given)
                told = {name: float(given[name]) for name in machines}
                for name, i in machines.items():
                    if told[name] != answers_pu[i]:
                        answers_pu[i] = told[name]
                        confirm(attack.id, f"{name} was given a false Pa", t_s)
