"""Names for the array types in use."""

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type ComplexArray = NDArray[np.complex128]
type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
