"""Writes the C that Fortran calls. The helpers that it names are in glue.h."""

from __future__ import annotations

import re

from model import Function, Kind, Parameter

# These are written by hand, in special.c.
SPECIAL = re.compile(
    r"MPI_((Comm|Type|Win)_(create_keyval|[gs]et_attr)|Keyval_create|Attr_(get|put)|Grequest_start|Comm_spawn.*"
    r"|Register_datarep.*|Info_get|Info_get_string|Session_get_nth_pset|Cart_get)$"
)
# These take the address of a buffer, and move no data.
ADDRESS_ONLY = re.compile(r"MPI_(Get_address|Free_mem|Win_detach|Fetch_and_op|Compare_and_swap|File_.*_end)$")
# These keep a buffer that can be described in no other way.
CONTIGUOUS_ONLY = re.compile(
    r"MPI_(Win_(create|attach)|Buffer_attach|.*_attach_buffer|P(send|recv)_init)(_c)?$"
)
# In these, a count and a datatype stand for a whole buffer, and need not match those of another.
WHOLE = re.compile(r"MPI_(File_|I?[a-z]?(send|recv)|Send|Recv|I?bcast|Bcast|R?(put|get|acc)|Put|Get|Acc)")
KEEPS_LEADING_BLANKS = ("comm_name", "type_name", "win_name", "string", "stringtag")


class Body:
    """The statements around one call."""

    def __init__(self) -> None:
        self.before: list[str] = []
        self.after: list[str] = []


def argument(function: Function, it: Parameter, body: Body) -> str:
    """What C gets for a dummy argument."""
    name, own = it.name, f"c_{it.name}"
    if it.kind is Kind.STRING and it.is_input:
        body.before.append(
            f"TEXT {own} = trim({name}, {name}_length, {int(name not in KEEPS_LEADING_BLANKS)});"
        )
    elif it.kind is Kind.STRING:
        body.before.append(f'char {own}[MPI_MAX_LIBRARY_VERSION_STRING] = "";')
        body.after.append(f"pad({name}, {name}_length, {own});")
    elif it.kind is Kind.BUFFER:
        return f"buffer_of({name})"
    elif name == "buffer_addr":
        body.before.append(f"void *{own} = NULL;")
        body.after.append(f"if (is_f08) *(void **){name} = detached({own});")
        return f"&{own}"
    elif it.type == "MPI_Status" and function.name != "MPI_Status_f082f":
        return f"status_of({name})"
    elif it.type == "MPI_File" and it.is_pointer:
        body.before.append(f"MPI_File {own} = PMPI_File_f2c(*{name});")
        body.after.append(f"*{name} = PMPI_File_c2f({own});")
        return f"&{own}"
    elif it.type == "MPI_File":
        return f"PMPI_File_f2c(*{name})"
    elif it.type == "MPI_Aint" and function.is_old and it.shape:
        body.before.append(f"OWNED MPI_Aint *{own} = widen({name}, *count);")
    elif it.type == "MPI_Aint" and function.is_old and it.is_pointer:
        body.before.append(f"MPI_Aint {own} = 0;")
        body.after.append(f"*{name} = (int){own};")
        return f"&{own}"
    elif name.endswith("weights"):
        return f"weights_of({name})"
    else:
        if it.kind is Kind.LOGICAL and not it.is_input and it.type == "int":
            body.after.append(f"*{name} = logical(*{name});")
        elif name in ("index", "array_of_indices") and not it.is_input and "Graph" not in function.name:
            body.after.append(f"count_from_one({name}, {'*outcount' if it.shape else 1});")
        return name if it.is_pointer else f"*{name}"
    return own


def section(function: Function, it: Parameter, arguments: dict[str, str], body: Body) -> None:
    """Has a buffer of mpi_f08 stand for its elements in order, wherever they lie."""
    following = function.parameters[function.parameters.index(it) + 1 :][:2]
    if ADDRESS_ONLY.match(function.name):
        start = f"{it.name}->base"
    elif CONTIGUOUS_ONLY.match(function.name):
        start = f'contiguous({it.name}, "{function.name}")'
    elif WHOLE.match(function.name) and [other.type for other in following[1:]] == ["MPI_Datatype"]:
        count, datatype = following
        outlives = ("origin_addr" in arguments and "request" not in arguments) or "_begin" in function.name
        refuser = f'"{function.name}"' if outlives else "NULL"
        given = f"{it.name}, *{count.name}, *{datatype.name}, {refuser}"
        body.before.append(f"struct whole {it.name}_as = whole(&call, {given});")
        start = f"{it.name}_as.base"
        arguments.update({count.name: f"{it.name}_as.count", datatype.name: f"{it.name}_as.datatype"})
    else:
        body.before.append(f"void *c_{it.name} = copied(&call, {it.name});")
        start = f"c_{it.name}"
    arguments[it.name] = f"buffer_of({start})"


def declare(function: Function, it: Parameter, has_sections: bool) -> str:
    if it.kind is Kind.BUFFER and has_sections:
        return f"struct section *{it.name}"
    is_int = it.type == "MPI_File" or (it.type == "MPI_Aint" and function.is_old)
    return f"int (*{it.name})[3]" if it.shape == "(3,*)" else f"{'int' if is_int else it.type} *{it.name}"


def procedure(function: Function, symbol: str, is_f08: bool) -> str:
    body, has_sections = Body(), is_f08 and bool(function.having(Kind.BUFFER))
    arguments = {it.name: argument(function, it, body) for it in function.parameters}
    for it in function.having(Kind.BUFFER) if has_sections else []:
        section(function, it, arguments, body)
    no_argv = ["0", "NULL"] * (function.name in ("MPI_Init", "MPI_Init_thread", "MPI_Info_create_env"))
    call = f"C({function.name})({', '.join(no_argv + list(arguments.values()))})"
    if has_sections:
        body.before.insert(0, "struct call call = {0};")
        call = f"conclude(&call, {call}, {'request' if 'request' in arguments else 'NULL'})"
    dummies = [declare(function, it, has_sections) for it in function.parameters]
    dummies += ["int *ierror"] * function.has_ierror
    dummies += [f"size_t {it.name}_length" for it in function.having(Kind.STRING)]
    ending = (
        f"report(ierror, {call});" if function.has_ierror else f"{'return ' * bool(function.result)}{call};"
    )
    statements = " ".join([*body.before, ending, *body.after]).replace("is_f08", str(int(is_f08)))
    return f"{function.result or 'void'} F({symbol})({', '.join(dummies) or 'void'}) {{ {statements} }}"


def source(functions: list[Function]) -> str:
    lines = ['#include "glue.h"']
    for function in functions:
        if SPECIAL.match(function.name):
            continue
        name = function.name.lower()
        # The procedure in Fortran that takes an array of any rank passes a description on.
        f08 = f"{name}_described" if function.having(Kind.BUFFER) else f"{name}_f08"
        if not function.is_large:
            lines.append(procedure(function, name, False))
            lines += [f"ALIAS({name}, {name}_cptr)" for it in function.parameters if it.name == "baseptr"]
        is_alike = not function.having(Kind.BUFFER) and "detach" not in name and not function.is_large
        if not function.is_old:
            lines.append(f"ALIAS({name}, {f08})" if is_alike else procedure(function, f08, True))
    return "\n".join(lines) + "\n"
