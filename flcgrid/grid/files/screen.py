"""What powerio would misread or pass over, found in a file's text before it is parsed."""

import re

from flcgrid.errors import InputError

_SECTIONS = (
    "BUS", "LOAD", "FIXED SHUNT", "GENERATOR", "BRANCH", "SYSTEM SWITCHING DEVICE", "TRANSFORMER",
    "AREA", "TWO-TERMINAL DC", "VSC DC LINE", "IMPEDANCE CORRECTION", "MULTI-TERMINAL DC",
    "MULTI-SECTION LINE", "ZONE", "INTER-AREA TRANSFER", "OWNER", "FACTS DEVICE", "SWITCHED SHUNT",
    "GNE DEVICE", "INDUCTION MACHINE", "SUBSTATION",
)  # fmt: skip
# For each section: what it holds, the lines of a record, and the field that is 0 if that is out.
_NOT_MODELLED = {
    "VSC DC LINE": ("HVDC (VSC DC lines)", 3, 1),
    "MULTI-TERMINAL DC": ("HVDC (multi-terminal DC lines)", 1, None),
    "IMPEDANCE CORRECTION": ("impedance correction tables", 1, None),
    "FACTS DEVICE": ("FACTS devices", 1, 3),
    "GNE DEVICE": ("GNE devices", 1, None),
    "INDUCTION MACHINE": ("induction machines", 1, 2),
}
_END = re.compile(r"\s*0\s*(/.*)?")
_FIELD = re.compile(r"""'[^']*'|"[^"]*"|[^\s,]+""")


def screened_raw(text: str) -> tuple[str, list[str]]:
    """The text with the comments that powerio tells sections by, and the ids that it loses."""
    lines = [x for x in text.lstrip().split("\n") if not x.lstrip().startswith("@!")]
    header = _FIELD.findall(lines[0].partition("/")[0]) if lines else []
    if len(header) < 3 or header[2] not in ("32", "33", "34", "35"):
        raise InputError(
            "its first line names no PSS/E version from 32 to 35, as in: 0, 100.0, 33, 0, 0, 60.0"
        )
    sections: list[list[str]] = [[]]
    ended = False
    for line in filter(str.strip, lines[3:]):
        if ended := line.strip().upper() == "Q":
            break
        if _END.fullmatch(line):
            sections.append([])
        else:
            sections[-1].append(line)
    # Its system-wide settings, if any, come before the first number.
    if not any(line.lstrip()[0].isdigit() for line in sections[0]):
        del sections[0]
    names = [x for x in _SECTIONS if header[2] >= "34" or x != "SYSTEM SWITCHING DEVICE"]
    if not ended and len(sections) <= names.index("SWITCHED SHUNT") + 1:
        where = names[max(len(sections) - 1, 0)].lower()
        raise InputError(f"it is cut short: it ends in its {where} data, without the closing Q.")
    kept, before = lines[:3], "SYSTEM-WIDE"
    for name, records in zip(names[:-1], sections, strict=False):
        what, length, status = _NOT_MODELLED.get(name, ("", 1, None))
        for fields in map(_FIELD.findall, records[::length] if what else ()):
            if status is None or fields[status : status + 1] != ["0"]:
                raise InputError(f"it has {what}, which flcgrid does not model. Take them out.")
        kept += [f"0 / END OF {before} DATA, BEGIN {name} DATA", *records]
        before = name
    if len(sections) >= len(names):  # substations have sections of their own
        kept.append(f"0 / END OF {before} DATA, BEGIN {names[-1]} DATA")
        kept += [line for each in sections[len(names) - 1 :] for line in (*each, "0")][:-1]
        before = names[-1]
    generators = (line for each in sections[3:4] for line in each)
    ids = ["".join(_FIELD.findall(line)[1:2]).strip("'\" ").upper() or "1" for line in generators]
    return "\n".join([*kept, f"0 / END OF {before} DATA", "Q", ""]), ids


def screened_matpower(text: str) -> str:
    """Some cases convert their own tables from ohms or kW, in code that only MATLAB runs."""
    tables = r"^[^%\n]*?\bmpc\.(bus|gen|branch|dcline) *\([^=\n]*\) *=(?!=)"
    if code := re.search(tables, text, re.MULTILINE):
        raise InputError(
            f"line {text.count('\n', 0, code.start()) + 1} changes mpc.{code[1]} with MATLAB code, "
            "which flcgrid does not run. Write the result out with MATPOWER's savecase."
        )
    return text
