"""The C functions and constants in the headers, with what each parameter is in Fortran."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

HEADERS = Path(__file__).resolve().parent.parent / "include" / "shrimpi"
HANDLES = ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request"]
HANDLES += ["Session", "Win"]

ONLY_IN_C = re.compile(r"^MPI_T_|_(c2f|f2c|toint|fromint|c2f08|f082c)$")
# What MPI 3 removed or MPI 2 deprecated. Its addresses are default integers, and mpi_f08 lacks it.
OLD = re.compile(r"MPI_(Address|Type_(extent|lb|ub|hvector|hindexed|struct)|Errhandler_(create|get|set))$")
OLD_ATTRIBUTES = re.compile(r"MPI_(Attr|Keyval)_")
LOGICALS = "flag|commute|high|periods|remain_dims|reorder|weighted|is_set|logical_(true|false)"
# The standard, whose names a program can use as keywords, has "array_of_" before these.
LISTS = "requests|statuses|indices|integers|addresses|(data)?types|large_counts|blocklengths|displacements"
LISTS += "|(sub|g|p)?sizes|starts|distribs|dargs"
ARRAYS = (
    r"array_of_\w+|(send|recv)(counts|types)|[sr]?displs|dims|periods|coords|remain_dims|edges|neighbors"
    r"|ranks[12]?|sources|degrees|destinations|(source|dest)?weights"
)


class Kind(Enum):
    """What a parameter is, beside its type."""

    PLAIN = auto()  # An integer, a handle or a status.
    LOGICAL = auto()
    STRING = auto()
    BUFFER = auto()  # Of any type and rank.
    WORD = auto()  # A pointer in C, and an integer in Fortran.
    POINTER = auto()  # An address that the call gives.
    PROCEDURE = auto()


@dataclass(frozen=True)
class Parameter:
    """A parameter in C, and its dummy argument."""

    name: str
    type: str  # In C, without `const` and stars.
    kind: Kind
    is_pointer: bool
    is_input: bool
    shape: str  # As in a Fortran declaration; empty for a scalar.


@dataclass(frozen=True)
class Function:
    """A function in C, and its procedures in Fortran."""

    name: str
    parameters: list[Parameter]
    result: str | None  # None for a subroutine.

    @property
    def is_old(self) -> bool:
        return bool(OLD.match(self.name) or OLD_ATTRIBUTES.match(self.name))

    @property
    def is_large(self) -> bool:
        return self.name.endswith("_c")

    @property
    def has_ierror(self) -> bool:
        return self.result is None and self.name != "MPI_Pcontrol"

    def having(self, kind: Kind) -> list[Parameter]:
        return [it for it in self.parameters if it.kind is kind]

    @property
    def specific(self) -> str:
        """The name of its procedure in mpi_f08."""
        return self.name + ("_f08ts" if self.having(Kind.BUFFER) else "_f08")


def kind_of(name: str, c_type: str) -> Kind:
    if re.fullmatch(LOGICALS, name):
        return Kind.LOGICAL
    if c_type != "void":
        return Kind.STRING if c_type == "char" else Kind.PROCEDURE if "_function" in c_type else Kind.PLAIN
    if name in ("attribute_val", "extra_state"):
        return Kind.WORD
    return Kind.POINTER if name in ("baseptr", "buffer_addr") else Kind.BUFFER


def parameter(function: str, text: str) -> Parameter:
    match = re.fullmatch(r"(const )?(\w+) (\**)(\w+)(\[\]\[3\])?", text)
    assert match, f"{function}: cannot read {text!r}"
    const, c_type, stars, name, is_ranges = match.groups()
    name = f"array_of_{name}" if re.fullmatch(LISTS, name) else name
    name = "buffer" if name == "buf" and "bcast" in function.lower() else name
    is_array = re.fullmatch(ARRAYS, name) or name == "argv" or (name == "index" and "Graph" in function)
    shape = "(3,*)" if is_ranges else "(count,*)" if name == "array_of_argv" else "(*)" if is_array else ""
    is_pointer = bool(stars or is_ranges)
    is_input = bool(const or is_ranges) or not is_pointer or len(stars) > 1
    return Parameter(name, c_type, kind_of(name, c_type), is_pointer, is_input, shape)


def functions() -> list[Function]:
    """Every function that Fortran has."""
    found = []
    text = (HEADERS / "functions.h").read_text()
    for result, name, listed in re.findall(r"^SHRIMPI_FUNCTION\((\w+), (\w+), \((.*)\)\)$", text, re.M):
        texts = [it for it in listed.split(", ") if it not in ("void", "...")]
        if not ONLY_IN_C.search(name):
            texts = texts[2:] if texts and texts[0].endswith("argc") else texts
            found.append(
                Function(name, [parameter(name, it) for it in texts], None if result == "int" else result)
            )
    return found


def constants() -> list[tuple[str, str, int]]:
    """The name, the type in C and the value in Fortran of every integer and handle."""
    text = (HEADERS / "mpich_constants.h").read_text() + (HEADERS.parent / "mpi.h").read_text()
    found = [(f"MPI_{kind}_KIND", "int", 8) for kind in ("ADDRESS", "OFFSET", "COUNT")]
    found.append(("MPI_INTEGER_KIND", "int", 4))
    for name, c_type, digits in re.findall(
        r"^#define (MPI_\w+) \(?(?:\((MPI_\w+)\))?(-?\d\w*)\)?$", text, re.M
    ):
        value = (int(digits, 0) + 2**31) % 2**32 - 2**31
        if name.startswith("MPI_F_"):
            name, value = name.replace("MPI_F_", "MPI_"), value + (name != "MPI_F_STATUS_SIZE")
        elif name.startswith("MPI_MAX_") and name != "MPI_MAX_INFO_KEY" and name != "MPI_MAX_INFO_VAL":
            value -= 1  # Fortran needs no terminator.
        elif not c_type and value >> 28 == 6:
            value += 1  # A predefined attribute has another key in Fortran, as in MPICH.
        if not name.startswith("MPI_T_"):
            found.append((name, c_type or "int", value))
    return found
