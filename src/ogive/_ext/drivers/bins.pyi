from ogive._ext.drivers.indices import Indices
from ogive.engine.design import Floats

POWERS: int

def moments(indices: Indices, low: float, width: float, bins: int, threads: int) -> Floats: ...
