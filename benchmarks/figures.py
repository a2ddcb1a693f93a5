"""Collects a benchmark's measurements, and prints them."""

import statistics
from collections import defaultdict


class Figures(defaultdict[str, list[float]]):
    def __init__(self) -> None:
        super().__init__(list)

    def show(self, title: str) -> None:
        width = max(map(len, [title, *self])) + 2
        print(f"{title:<{width}}    median     least      most")
        for name, values in self.items():
            cells = statistics.median(values), min(values), max(values)
            print(f"{name:<{width}}" + "".join(f"{each:10.4g}" for each in cells), flush=True)
