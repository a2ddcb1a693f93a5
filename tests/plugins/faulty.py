"""Controllers that are the observer until 0.2 s, and then fail."""

import os
import sys
import time

import numba


class Observer:
    def __init__(self, machine):
        self.machine = machine

    def command(self, reading, estimate):
        machine = self.machine
        steer_pu = machine.beta * (reading.angle_rad - machine.rest_angle_rad)
        failure = self.fail() if reading.t_s >= 0.2 else 0
        return -estimate.observer_pu - machine.alpha * reading.speed_pu - steer_pu + (failure or 0)

    def fail(self):
        pass


class Raises(Observer):
    def fail(self):
        return 1 / 0


class Exits(Observer):
    def fail(self):
        sys.exit()


class GivesNan(Observer):
    def fail(self):
        return float("nan")


class Slow(Observer):
    def fail(self):
        time.sleep(0.02)


class Spins(Observer):
    def fail(self):
        while True:
            pass


class GivesText(Observer):
    def command(self, reading, estimate):
        return "0.5" if reading.t_s >= 0.2 else super().command(reading, estimate)


class GivesNothing(Observer):
    def command(self, reading, estimate):
        return None if reading.t_s >= 0.2 else super().command(reading, estimate)


class HangsOnThree(Observer):
    """On G3, G4 and G6 of IEEE 39."""

    def fail(self):
        while 6.3 < self.machine.mechanical_pu < 6.6:
            time.sleep(0.01)


class Typo(Observer):
    def command(self, reading, estimate):
        return reading.sped_pu


class Dies(Observer):
    def fail(self):
        os._exit(0)


class Unmade(Observer):
    def __init__(self, machine):
        raise KeyError(machine.name)


@numba.njit
def raises(reading, estimate, machine, memory):
    if reading.t_s >= 0.2:
        raise ValueError
    return 0.0


@numba.njit
def returns_three(reading, estimate, machine, memory):
    return 0.0, 0.0, 0.0


@numba.njit
def untyped(reading, estimate, machine, memory):
    return reading.sped_pu
