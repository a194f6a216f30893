"""What each key means, read from the docstring under it.

Pydantic can do this, but only at import, where it takes a fifth of the daemon's start.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from harness.config.keys import Table


def descriptions_of(table: type[Table]) -> dict[str, str]:
    """Of its own keys and those that it inherits, each as one line of Markdown."""
    docstrings: dict[str, str] = {}
    for base in reversed(table.__mro__):
        if issubclass(base, Table):
            docstrings |= _attribute_docstrings(_classes(base.__module__)[base.__name__])
    return {name: text for name, text in docstrings.items() if name in table.model_fields}


@cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def _attribute_docstrings(definition: ast.ClassDef) -> dict[str, str]:
    docstrings = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                docstrings[name] = " ".join(text.split())
    return docstrings
