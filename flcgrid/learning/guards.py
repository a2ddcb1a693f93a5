"""What bounds the harm that a model or the centre can do."""

from dataclasses import dataclass

WORST_RATIO = 1.1  # of a model's error to the observer's, or a policy's cost to speed feedback's
LEAST_SAMPLES = 10  # kept aside, to judge a model by


@dataclass(frozen=True)
class Guards:
    """Each can be switched off, for study."""

    limit: bool = True  # on the residual
    finite: bool = True
    shape: bool = True
    error: bool = True
    lies: bool = True  # the check of the centre's answers
