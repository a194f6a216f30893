"""Setting a border's titles only if they changed, since Textual repaints the widget each time."""

from textual.content import Content
from textual.widget import Widget


def set_titles(
    widget: Widget, title: Content | None = None, subtitle: Content | None = None
) -> None:
    if title is not None and title.markup != (widget.border_title or ""):
        widget.border_title = title
    if subtitle is not None and subtitle.markup != (widget.border_subtitle or ""):
        widget.border_subtitle = subtitle
