"""Changing one table of a TOML document, and no other byte.

tomlkit keeps a statement's layout, but moves comments and line ends when it adds to or deletes
from a whole document. So it is given one statement at a time, and the result is spliced back.
"""

import json
import re
import textwrap
import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

import tomlkit

from harness.config.array_edits import items_of, with_item, without_item
from harness.config.outline import KeyPath, Statement, outline
from harness.model.errors import Conflict
from harness.model.records import Json

WIDTH = 100


def with_table(
    text: str,
    section: str,
    name: str,
    table: Json | None,
    comments: Mapping[str, str] = {},
    *,
    keep_comments: bool = True,
) -> str:
    """`text` with `[section.name]` holding exactly `table`, or gone if that is None.

    A new table gets `comments` above its keys, and the one named "" above its header. Without
    `keep_comments`, whatever is deleted takes the comment above it along.
    """
    expected = tomllib.loads(text)
    old = expected.setdefault(section, {}).pop(name, None)
    if table is None:
        text = _delete(text, (section, name), keep_comments)
    elif old is None:
        text = _append_table(text, (section, name), table, comments)
    else:
        text = _update_keys(text, (section, name), old, table, keep_comments)
    if table is not None:
        expected[section][name] = table
    return _verified(text, expected, (section, name))


def with_setting(text: str, section: str, key: str, value: object) -> str:
    """`text` with `key` set in `[section]`."""
    expected = tomllib.loads(text)
    expected.setdefault(section, {})[key] = value
    if _statements_in(text, (section,)):
        text = _assign(text, (section, key), value)
    else:
        text = _append_table(text, (section,), {key: value}, {})
    return _verified(text, expected, (section,))


def _verified(text: str, expected: Json, table: KeyPath) -> str:
    try:
        actual: Json = {table[0]: {}} | tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        actual = {}
    if actual != expected:
        raise Conflict(f"cannot change [{_dotted(table)}] safely in this layout; edit it by hand")
    return text


def _fingerprint(value: object) -> object:
    """Equal for values that are the same in TOML, where true is not 1."""
    if isinstance(value, list):
        return tuple(map(_fingerprint, value))
    if isinstance(value, dict):
        return frozenset((key, _fingerprint(item)) for key, item in value.items())
    return value, isinstance(value, bool)


def _update_keys(text: str, path: KeyPath, old: Json, new: Json, keep_comments: bool = True) -> str:
    for key, value in new.items():
        if key in old:
            text = _update(text, (*path, key), old[key], value)
        else:
            text = _assign(text, (*path, key), value)
    for key in old.keys() - new.keys():
        text = _delete(text, (*path, key), keep_comments)
    return text


def _update(text: str, path: KeyPath, old: object, new: object) -> str:
    """Change only what differs within a table or an array, so that its layout stays."""
    if _fingerprint(old) == _fingerprint(new):
        return text
    if isinstance(old, dict) and isinstance(new, dict) and old and new:
        return _update_keys(text, path, old, new)
    statement = _assignment_of(text, path)
    if not (statement and isinstance(old, list) and isinstance(new, list)):
        return _assign(text, path, new)

    def change(parent: MutableMapping[str, Any]) -> None:
        array = _update_items(parent[path[-1]].as_string(), old, new, _newline(text))
        parent[path[-1]] = tomlkit.value(array)

    return _rewrite(text, statement, path, change)


def _update_items(array: str, old: list[Any], new: list[Any], newline: str) -> str:
    matcher = SequenceMatcher(None, [*map(_fingerprint, old)], [*map(_fingerprint, new)])
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        index = new_start
        for before, after in zip_longest(old[old_start:old_end], new[new_start:new_end]):
            if after is None:
                array = without_item(array, index)
                continue
            if before is None:
                array = with_item(array, index, _item(after, newline).as_string(), newline)
            elif _fingerprint(before) != _fingerprint(after):
                start, end, _ = items_of(array)[index]
                assignment = _update(f"item = {array[start:end]}", ("item",), before, after)
                array = array[:start] + assignment.removeprefix("item = ") + array[end:]
            index += 1
    return array


def _assign(text: str, path: KeyPath, value: object) -> str:
    if statement := _assignment_of(text, path):
        item = _item(value, _newline(text))
        return _rewrite(text, statement, path, lambda parent: parent.update({path[-1]: item}))
    text = _delete(text, path)
    *_, last = _statements_in(text, path[:-1])
    first_line = text[last.start : last.end]
    indent = first_line[: len(first_line) - len(first_line.lstrip(" \t"))]
    return _insert(text, last.end, indent + _assignment(path[len(last.section) :], value))


def _statements_in(text: str, table: KeyPath) -> list[Statement]:
    """The statements after which a new key of `table` can be inserted."""
    return [s for s in outline(text) if _within(s.path, table) and _within(table, s.section)]


def _delete(text: str, path: KeyPath, keep_comments: bool = True) -> str:
    statement = _assignment_of(text, path)
    if statement and statement.path != path:
        return _rewrite(text, statement, path, lambda parent: parent.pop(path[-1], None))
    kept, position, in_deleted_section = [], 0, False
    for statement in outline(text):
        deleted = _within(statement.path, path)
        # Comments between a deleted header's keys go with them. All others stay.
        if not (deleted and in_deleted_section and statement.key):
            piece = text[position : statement.start if deleted else statement.end]
            kept.append(piece if keep_comments or not deleted else _without_last_comment(piece))
        position, in_deleted_section = statement.end, _within(statement.section, path)
    return "".join(kept) + text[position:]


def _without_last_comment(gap: str) -> str:
    """The lines above a statement, less its own comment and one blank line."""
    lines = gap.splitlines(keepends=True)
    while lines and lines[-1].lstrip().startswith("#"):
        lines.pop()
    return "".join(lines[:-1])


def _append_table(text: str, path: KeyPath, table: Json, comments: Mapping[str, str]) -> str:
    if statement := _assignment_of(text, path):
        return _rewrite(
            text, statement, path, lambda parent: parent.update({path[-1]: _item(table)})
        )
    lines = [*_comment(comments.get("", "")), f"[{_dotted(path)}]"]
    for key, value in table.items():
        lines += [*_comment(comments.get(key, "")), _wrapped_assignment(key, value)]
    gap = "\n" if text.strip() and not text.replace("\r", "").endswith("\n\n") else ""
    return _insert(text, len(text), gap + "\n".join(lines))


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent="# ", subsequent_indent="# ")


def _wrapped_assignment(key: str, value: object) -> str:
    line = _assignment((key,), value)
    if len(line) <= WIDTH or not isinstance(value, list):
        return line
    items = "".join(f"    {_item(item).as_string()},\n" for item in value)
    return f"{_dotted((key,))} = [\n{items}]"


def _assignment_of(text: str, path: KeyPath) -> Statement | None:
    """The assignment that sets `path`, by itself or as part of an inline table."""
    return next((s for s in outline(text) if s.key and _within(path, s.path)), None)


def _rewrite(
    text: str,
    statement: Statement,
    path: KeyPath,
    change: Callable[[MutableMapping[str, Any]], object],
) -> str:
    document = tomlkit.parse(text[statement.start : statement.end])
    parent: Any = document
    for step in path[len(statement.section) : -1]:
        parent = parent[step]
    change(parent)
    return text[: statement.start] + document.as_string() + text[statement.end :]


def _insert(text: str, position: int, lines: str) -> str:
    newline = _newline(text)
    before = text[:position]
    if before and not before.endswith("\n"):
        before += newline
    return before + (lines + "\n").replace("\n", newline) + text[position:]


def _assignment(key: KeyPath, value: object) -> str:
    return f"{_dotted(key)} = {_item(value).as_string()}"


def _item(value: Any, newline: str = "\n") -> Any:
    if isinstance(value, str) and "\n" in value:
        return _multiline_string(value, newline)
    if isinstance(value, str):
        return tomlkit.value(f'"{_escaped(value)}"')
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
        lines = (f"    {_item(table, newline).as_string()},{newline}" for table in value)
        return tomlkit.value(f"[{newline}{''.join(lines)}]")
    if isinstance(value, list):
        return tomlkit.value(
            "[" + ", ".join(_item(item, newline).as_string() for item in value) + "]"
        )
    if isinstance(value, dict):
        pairs = ", ".join(_assignment((key,), item) for key, item in value.items())
        return tomlkit.value(f"{{ {pairs} }}")
    return tomlkit.item(value)


def _multiline_string(value: str, newline: str) -> Any:
    """Line breaks stay unescaped, so that a prompt is readable in the file."""
    lines = (_escaped(line).replace('\\"', '"') for line in value.split("\n"))
    # Only a run of quotes, or one at the very end, could be taken for the closing three.
    body = re.sub(r'"(?="|\Z)', r'\\"', newline.join(lines))
    return tomlkit.value(f'"""{newline}{body}"""')


def _escaped(text: str) -> str:
    text.encode()  # a lone surrogate raises ValueError
    # JSON's escapes are all TOML 1.0's too. tomlkit would spell ESC as \e, which is not.
    return json.dumps(text, ensure_ascii=False)[1:-1].replace("\x7f", r"\u007f")


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _dotted(path: KeyPath) -> str:
    return ".".join(tomlkit.key(step).as_string() for step in path)


def _within(path: KeyPath, ancestor: KeyPath) -> bool:
    return path[: len(ancestor)] == ancestor
