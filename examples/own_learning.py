"""For `--network own_learning:Net` and `--strategy own_learning:HalfWay`."""

from flwr.app import Array, ArrayRecord
from flwr.serverapp.strategy import FedAvg
from torch import nn


class Net(nn.Sequential):
    """From [row, input] to one number for each row."""

    def __init__(self, inputs):
        super().__init__(nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, 1))


class HalfWay(FedAvg):
    """Moves the model half of the way to the agents' mean."""

    def configure_train(self, server_round, arrays, config, grid):
        self.before = arrays
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round, replies):
        mean, metrics = super().aggregate_train(server_round, replies)
        if mean is None:
            return None, None
        halves = {name: (mean[name].numpy() + self.before[name].numpy()) / 2 for name in mean}
        return ArrayRecord({name: Array(each) for name, each in halves.items()}), metrics
