from ogive._ext.drivers.indices import Indices
from ogive._ext.drivers.spans import Layout
from ogive.engine.design import Codes, Floats

COLUMN_MULTIPLE: int

def sweep(
    layout: Layout,
    codes: Codes,
    weights: Floats,
    coefficients: Floats,
    threads: int,
    values: Floats | None = None,
    fitted: Floats | None = None,
) -> Floats: ...
def projected_scores(
    indices: Indices,
    layout: Layout,
    loadings: Floats,
    scores: Floats,
    curvatures: Floats,
    threads: int,
    codes: Codes | None = None,
    first: int = 0,
    end: int = 0,
    nested: bool = False,
    further: Floats | None = None,
) -> Floats: ...
