"""An event file as a tree, whose branches are built as they are opened."""

import json
from itertools import islice
from pathlib import Path

from rich.text import Text
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from harness.model.errors import HarnessError
from harness.model.text import one_line, plural
from harness.model.units import MIB

MAX_EVENT_FILE = 32 * MIB
MAX_CHILDREN = 500
MAX_LABEL = 300
MAX_OPENED = 12
"""A branch of the body with up to this many members starts expanded."""


class EventTree(Tree[object]):
    def __init__(self, classes: str) -> None:
        super().__init__("event", classes=classes)
        self.border_title = "Event"
        self.show_root, self.guide_depth = False, 3

    def show(self, event: dict[str, object]) -> None:
        """Show the body first, expanded, and the rest collapsed under `envelope`."""
        self.root.data = event
        _add(self.root, "body", _body_of(event), open_depth=2)
        _add(self.root, "envelope", event, open_depth=0)
        self.cursor_line = 0

    def show_error(self, message: str) -> None:
        self.root.add_leaf(Text(one_line(message)), message)

    def as_text(self) -> str:
        value = (self.cursor_node or self.root).data
        return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)

    def on_tree_node_expanded(self, event: Tree.NodeExpanded[object]) -> None:
        _add_children(event.node, 0)


def read_event(path: Path) -> dict[str, object]:
    try:
        if path.stat().st_size > MAX_EVENT_FILE:
            raise HarnessError(f"{path} is over {MAX_EVENT_FILE // MIB} MiB")
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise HarnessError(f"cannot read {path}: {error}") from error


def _body_of(event: dict[str, object]) -> object:
    """The payload is stored under the source's kind, such as "webhook"."""
    match event.get(str(event.get("kind"))):
        case {"body": body} | {"body_text": body}:
            return body
        case payload:
            return payload


def _add(parent: TreeNode[object], key: object, value: object, open_depth: int) -> None:
    members = len(value) if isinstance(value, dict | list) else 0
    opened = bool(members and open_depth) and (parent.is_root or members <= MAX_OPENED)
    child = parent.add(_label(key, value), value, expand=opened, allow_expand=bool(members))
    if opened:
        _add_children(child, open_depth - 1)


def _add_children(node: TreeNode[object], open_depth: int) -> None:
    if node.children or not isinstance(node.data, dict | list):
        return
    members = node.data.items() if isinstance(node.data, dict) else enumerate(node.data)
    for key, value in islice(members, MAX_CHILDREN):
        _add(node, key, value, open_depth)
    if (more := len(node.data) - MAX_CHILDREN) > 0:
        node.add_leaf(Text(f"and {more:,} more", "bright_black"), node.data)


def _label(key: object, value: object) -> Text:
    match value:
        case dict():
            shown, style = f"{{{plural(len(value), 'key')}}}", "bright_black"
        case list():
            shown, style = f"[{plural(len(value), 'item')}]", "bright_black"
        case str():
            shown, style = f'"{one_line(value, MAX_LABEL)}"', "green"
        case _:
            shown, style = one_line(json.dumps(value), MAX_LABEL), "cyan"
    return Text.assemble(one_line(str(key), MAX_LABEL), " ", (shown, style))
