"""Codes for a column of Python strings. pandas would encode and hash each cell again.

Cells are numbered by the hashes that they keep, and then compared. Unlike a dict's look-ups, both
passes know their addresses early enough to fetch them.
"""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ogive._ext.drivers.ahead cimport prefetch

from ogive._ext.codes import number_by_hashing

cnp.import_array()

cdef extern from "Python.h":
    bint PyUnicode_CheckExact(PyObject* cell)
    Py_hash_t PyObject_Hash(PyObject* text)
    int PyUnicode_Compare(PyObject* one, PyObject* other)

cdef enum:
    MISSING = -1  # no object has this hash
    AHEAD = 16


cdef inline PyObject* cell_at(cnp.ndarray cells, Py_ssize_t i) noexcept:
    return (<PyObject**>cnp.PyArray_GETPTR1(cells, i))[0]


def code_strings(cnp.ndarray cells not None):
    """Each cell's code, with -1 for None and NaN, and the strings in order of appearance.

    Returns None if any cell holds something else, or if two strings share a hash.
    """
    if cells.dtype != object or cells.ndim != 1:
        raise ValueError("expected one column of objects")
    cdef Py_ssize_t i, length = len(cells)
    cdef int64_t[::1] hashes = np.empty(length, np.int64)
    cdef PyObject* address
    for i in range(length):
        address = cell_at(cells, i)
        if PyUnicode_CheckExact(address):
            hashes[i] = PyObject_Hash(address)
        elif (cell := <object>address) is None or (type(cell) is float and cell != cell):
            hashes[i] = MISSING
        else:
            return None
    codes, distinct = number_by_hashing(hashes)
    cdef int[::1] written = codes
    cdef size_t[::1] firsts = np.zeros(len(distinct), np.uintp)
    cdef int code, missing = np.append(distinct == MISSING, True).argmax()
    cdef list strings = []
    for i in range(length):
        if i + AHEAD < length:
            prefetch(<const char*>firsts[written[i + AHEAD]])
            prefetch(<const char*>firsts[written[i + AHEAD]] + 64)
        address, code = cell_at(cells, i), written[i]
        written[i] = -1 if code == missing else code - (code > missing)
        if firsts[code] == <size_t>address or code == missing:
            continue
        if not firsts[code]:
            firsts[code] = <size_t>address
            strings.append(<object>address)
        elif PyUnicode_Compare(<PyObject*>firsts[code], address):
            return None
    return codes, strings
