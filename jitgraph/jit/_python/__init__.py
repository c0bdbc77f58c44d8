"""The run-time operators that rewritten code calls, under the names by which it calls them."""

from jitgraph.jit._control.branch import defined
from jitgraph.jit._python.arithmetic import binary, compare, unary, update
from jitgraph.jit._python.attributes import Attributes, attribute, new_class
from jitgraph.jit._python.builtins import unzip
from jitgraph.jit._python.calls import callee
from jitgraph.jit._python.conditions import and_, choose, decide, if_, or_, truth
from jitgraph.jit._python.exceptions import Attempt, Managed, assert_, raising, try_
from jitgraph.jit._python.items import Items, Keys
from jitgraph.jit._python.iteration import iterate, mapping, unpack
from jitgraph.jit._python.loops import collect, for_, while_
from jitgraph.jit._python.text import format_value, join_text
from jitgraph.jit._python.using import hashable, subject, use
from jitgraph.jit._python.variables import Cell, Globals, assign, named, new_cells
from jitgraph.jit._trace.journal import NOTHING
from jitgraph.jit._trace.objects import born as new

__all__ = [
    "NOTHING",
    "Attempt",
    "Attributes",
    "Cell",
    "Globals",
    "Items",
    "Keys",
    "Managed",
    "and_",
    "assert_",
    "assign",
    "attribute",
    "binary",
    "callee",
    "choose",
    "collect",
    "compare",
    "decide",
    "defined",
    "for_",
    "format_value",
    "hashable",
    "if_",
    "iterate",
    "join_text",
    "mapping",
    "named",
    "new",
    "new_cells",
    "new_class",
    "or_",
    "raising",
    "subject",
    "truth",
    "try_",
    "unary",
    "unpack",
    "unzip",
    "update",
    "use",
    "while_",
]
