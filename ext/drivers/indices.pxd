from ogive._ext.drivers.columns cimport Ahead, Column
from ogive._ext.drivers.gram cimport Lines

ctypedef struct Regressors:
    int line            # its first line among the block's regressors
    bint constant       # whether that line is ones
    int count           # columns after the constant
    const Column* columns
    const double* mix   # NULL, or the upper-triangular matrix that orthogonalises the columns
    Column observed     # rows where this is 0 are read as zeros

ctypedef struct Lookup:
    Column codes
    const int* slots    # by code, from -1
    Column values       # what the parameter is multiplied by, if not 1

ctypedef struct Index:
    int design, line, width
    const int* slots
    int first_lookup, end_lookup
    Column offset

ctypedef struct Plan:
    Py_ssize_t length
    Py_ssize_t parameters
    Py_ssize_t size     # the parameters, then the fixed slots
    int designs, lines, indices, lookups, outcomes
    const Regressors* regressors
    const Index* index
    const Lookup* lookup
    const Column* columns  # every design's, and then the outcomes
    const Column* outcome
    Column fweights, weights

# One thread's lines for a block of rows. Past `rows`, up to `padded`, weights are zero.
ctypedef struct Block:
    int rows, padded
    bint is_unweighted  # set by a driver that knows every weight, up to `padded`, to be 1
    double* x
    double* index
    double* outcome
    double* fweight
    double* weight
    double* factor      # spare
    double* strip       # spare, TILE lines
    double* values      # a line for each lookup, filled if it has values
    int* slots          # a line for each lookup
    double* end
    Ahead ahead

cdef class Indices:
    cdef Plan plan
    cdef list keep
    cdef void* allocate(self, Py_ssize_t size) except NULL
    cdef const int* read_slots(self, slots) except NULL
    cdef object with_fixed_slots(self, theta)

cdef Py_ssize_t block_size(const Plan* plan) noexcept nogil
cdef Block carve(const Plan* plan, double* work) noexcept nogil
cdef void load(const Plan* plan, Block* block, Py_ssize_t start, int rows) noexcept nogil
cdef void form_indices(
    const Plan* plan, Block* block, Py_ssize_t start, const double* theta
) noexcept nogil
cdef Lines lines_of(const Plan* plan, const Block* block, int k) noexcept nogil
cdef const double* times_values(
    const Plan* plan, const Block* block, int lookup, const double* line, double* room
) noexcept nogil
cdef void add_first(
    const Plan* plan, Block* block, int k, const double* derivative, double* sums
) noexcept nogil
cdef void add_second(
    const Plan* plan, Block* block, int k, int j, const double* derivative, double share,
    double* sums,
) noexcept nogil
cdef void add_hessian(
    const Plan* plan, Block* block, const double* out, double* sums
) noexcept nogil
