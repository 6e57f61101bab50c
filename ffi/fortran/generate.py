#!/usr/bin/env python3
"""Usage: generate.py FOLDER

Writes the parts of the Fortran interface that follow from the C headers: mpif.h, what the modules
include, and the C that they call.
"""

from __future__ import annotations

import sys
from pathlib import Path

import glue
from model import HANDLES, Function, Kind, Parameter, constants, functions

HERE = Path(__file__).resolve().parent
KINDS = {"MPI_Aint": "ADDRESS", "MPI_Count": "COUNT", "MPI_Offset": "OFFSET"}
# How gfortran, Intel's compilers and flang are told to take any type, kind and rank.
UNCHECKED = ["!GCC$ ATTRIBUTES NO_ARG_CHECK ::", "!DEC$ ATTRIBUTES NO_ARG_CHECK ::", "!DIR$ IGNORE_TKR"]


def type_of(function: Function, it: Parameter, is_f08: bool) -> str:
    """The type of a dummy argument in mpi_f08, or else in mpi."""
    if it.kind is Kind.BUFFER or (it.name == "buffer_addr" and not is_f08):
        return "type(*), dimension(..), asynchronous" if is_f08 else "type(*), dimension(*)"
    if it.kind is Kind.PROCEDURE:
        return f"procedure({it.type})" if is_f08 else "external"
    if it.kind is Kind.POINTER and is_f08:
        return "type(c_ptr)"
    if it.kind in (Kind.LOGICAL, Kind.STRING):
        return "logical" if it.kind is Kind.LOGICAL else "character(len=*)"
    if it.type == "MPI_F08_status" or (is_f08 and it.type[4:] in [*HANDLES, "Status"]):
        return f"type({it.type.replace('F08_status', 'Status')})"
    kind = "ADDRESS" if it.type == "void" else KINDS.get(it.type)
    return f"integer(MPI_{kind}_KIND)" if kind and not function.is_old else "integer"


def declarations(function: Function, is_f08: bool) -> list[str]:
    lines = []
    for it in function.parameters:
        shape, type_ = it.shape, type_of(function, it, is_f08)
        if it.name == "f_status" or (it.type == "MPI_Status" and not is_f08):
            shape = "(MPI_STATUS_SIZE,*)" if shape else "(MPI_STATUS_SIZE)"
        if "dimension(*)" in type_:
            lines += [f"{directive} {it.name}" for directive in UNCHECKED]
        lines.append(f"{type_}{', intent(in)' * (is_f08 and it.is_input)} :: {it.name}{shape}")
    if function.has_ierror:
        lines.append("integer, optional, intent(out) :: ierror" if is_f08 else "integer :: ierror")
    return lines


def listed(names: list[str]) -> str:
    return "(" + ", &\n".join(names) + ")"


def procedure(function: Function, name: str, first: list[str], is_f08: bool, last: list[str]) -> list[str]:
    word = "function" if function.result else "subroutine"
    dummies = [it.name for it in function.parameters] + ["ierror"] * function.has_ierror
    result = "double precision" if function.result == "double" else "integer(MPI_ADDRESS_KIND)"
    lines = [f"{word} {name}{listed(dummies)}", *first, *declarations(function, is_f08)]
    return lines + [f"{result} :: {name}"] * bool(function.result) + last + [f"end {word}"]


def interfaces(everything: list[Function]) -> list[str]:
    """Those of the module mpi."""
    lines = []
    for function in (it for it in everything if not it.is_large):
        for name in (function.name, f"P{function.name}"):
            body = procedure(function, name, ["import"], False, [])
            if any(it.name == "baseptr" for it in function.parameters):
                twin = procedure(function, f"{name}_cptr", ["import"], False, [])
                twin = ["type(c_ptr) :: baseptr" if it.endswith(":: baseptr") else it for it in twin]
                lines += [f"interface {name}", *body, *twin, "end interface"]
            else:
                lines += ["interface", *body, "end interface"]
    return lines


def generics(everything: list[Function]) -> list[str]:
    """Those of the module mpi_f08. A large form has its plain form's name, if their types tell them apart."""

    def signature(function: Function) -> list[str]:
        kinds = [type_of(function, it, True) for it in function.parameters if it.kind is not Kind.PROCEDURE]
        return [kind.replace("COUNT", "ADDRESS") for kind in kinds]

    lines, by_name = [], {it.name: it for it in everything}
    for function in (it for it in everything if not it.is_old):
        plain = by_name[function.name[:-2]] if function.is_large else function
        is_hidden = function.is_large and signature(function) == signature(plain)
        for prefix in ("", "P"):
            body = procedure(function, prefix + function.specific, ["import"], True, [])
            lines += [f"interface {prefix}{(function if is_hidden else plain).name}", *body, "end interface"]
    return lines


def describers(everything: list[Function]) -> list[str]:
    """The procedures of mpi_f08 that take buffers. Only Fortran can read its own descriptors."""
    lines = []
    for function in (it for it in everything if it.having(Kind.BUFFER) and not it.is_old):
        buffers = [it.name for it in function.having(Kind.BUFFER)]
        arguments = [f"{it.name}_section" if it.name in buffers else it.name for it in function.parameters]
        for prefix in ("", "P"):
            body = [f"type(section) :: {name}_section" for name in buffers] + ["integer :: code"]
            body += [f"call describe({name}, {name}_section)" for name in buffers]
            body.append(f"call {prefix}{function.name}_described{listed([*arguments, 'code'])}")
            body.append("if (present(ierror)) ierror = code")
            lines += procedure(function, prefix + function.specific, ["use shrimpi_sections"], True, body)
    return lines


def handles() -> tuple[list[str], list[str]]:
    """The types of handles with their operators, and the functions behind those."""
    types, operators = [], []
    for handle in HANDLES:
        types += [f"type, bind(C) :: MPI_{handle}", "integer(c_int) :: MPI_VAL", "end type"]
        for operator, word in (("==", "same"), ("/=", "other")):
            types += [f"interface operator({operator})", f"module procedure {word}_{handle}", "end interface"]
            types.append(f"private :: {word}_{handle}")
            operators += [
                f"elemental logical function {word}_{handle}(a, b)",
                f"type(MPI_{handle}), intent(in) :: a, b",
            ]
            operators += [f"{word}_{handle} = a%MPI_VAL {operator} b%MPI_VAL", "end function"]
    return types, operators


def sizes() -> tuple[list[str], list[str]]:
    """MPI_Sizeof, for the kinds that every compiler has."""
    kinds = [f"integer(int{bits})" for bits in (8, 16, 32, 64)] + ["logical", "character(len=*)"]
    kinds += [f"{family}(real{bits})" for family in ("real", "complex") for bits in (32, 64, 128)]
    names, bodies = {f"size_{index}": kind for index, kind in enumerate(kinds)}, []
    for name, kind in names.items():
        bodies += [f"subroutine {name}(x, size, ierror)", f"{kind}, dimension(..) :: x", "integer :: size"]
        bodies += ["integer, optional :: ierror", f"size = {'1' if 'len' in kind else 'storage_size(x) / 8'}"]
        bodies += ["if (present(ierror)) ierror = 0", "end subroutine"]
    return [f"module procedure {name}" for name in names], bodies


def parameters(are_handles: bool, is_f08: bool) -> list[str]:
    """In lines that suit fixed and free form alike."""
    lines = []
    for name, c_type, value in constants():
        if (c_type[4:] in HANDLES) != are_handles:
            continue
        if is_f08:
            lines.append(f"type({c_type}), parameter :: {name} = {c_type}({value})")
        else:
            kind = "(KIND=MPI_OFFSET_KIND)" * (c_type == "MPI_Offset")
            lines += [f"      INTEGER{kind} {name}", f"      PARAMETER ({name}={value})"]
    return lines


def files() -> dict[str, list[str]]:
    everything, numbers, plain_handles = functions(), parameters(False, False), parameters(True, False)
    own = [(HERE / name).read_text() for name in ("special.inc", "plain.inc")]
    results = []
    for function in (it for it in everything if it.result):
        names, is_real = f"{function.name}, P{function.name}", function.result == "double"
        results += [f"      {'DOUBLE PRECISION' if is_real else 'INTEGER(KIND=MPI_ADDRESS_KIND)'} {names}"]
        results += [f"      EXTERNAL {names}"]
    (types, operators), (size_names, size_bodies) = handles(), sizes()
    return {
        "mpif.h": [
            "! The Fortran interface of shrimpi, in fixed and free form.",
            *numbers,
            *plain_handles,
            *own,
            *results,
        ],
        "numbers.inc": numbers,
        "handles.inc": plain_handles,
        "typed_handles.inc": parameters(True, True),
        "types.inc": [*types, "interface MPI_Sizeof", *size_names, "end interface"]
        + [it.replace("module procedure", "private ::") for it in size_names],
        "operators.inc": operators + size_bodies,
        "interfaces.inc": interfaces(everything),
        "generics.inc": generics(everything),
        "describers.f90": describers(everything),
        "glue.c": [glue.source(everything)],
    }


if __name__ == "__main__":
    for file, content in files().items():
        (Path(sys.argv[1]) / file).write_text("\n".join(content) + "\n")
