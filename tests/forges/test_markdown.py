import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.forges.markdown import escape_mentions, to_comment, truncate

FORGE = "https://git.example"


def escaped(text):
    return escape_mentions(text, FORGE).replace("\u200b", "¦")


def render(text):
    return MarkdownIt("commonmark").enable("table").render(text)


@pytest.mark.parametrize(
    "text",
    [
        "```python\n@cache\ndef f(): ...  # fixes #1\n/merge\n![a](https://x.example/a)\n```",
        "Use `@cache`, ``a ` @b`` and `<img src=https://x.example/a>`.",
        "- item\n\n  ~~~\n  @cache\n  ~~~",
        "Like this:\n\n    @cache\n    def f(): ...",
        "> ```\n> @cache\n> ```",
        "[docs](https://x.example/@dev), <https://x.example/@dev> and https://x.example/@dev",
        "me@example.com, checkout@v4, a/b, fix the 2 bugs\n// why\n@@ -1 +1 @@\n/usr/bin is fine",
        f"![a]({FORGE}/a.png) ![b](/uploads/b.png) <img src='{FORGE}/c.png' width=20>",
    ],
)
def test_what_takes_no_effect_arrives_as_written(text):
    assert escaped(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@dev, (@team/all) _@y_ @@dev", "@¦dev, (@¦team/all) _@¦y_ @@¦dev"),
        ("&#64;dev &#x40;dev &commat;dev &#32@dev", "&#64;¦dev &#x40;¦dev &commat;¦dev &#32@¦dev"),
        ("/merge\r/close\r\n  /label ~a", "¦/merge\n¦/close\n  ¦/label ~a"),
        ("Fixes #1, closes: team/app#2, reopen !3", "Fi¦xes #1, clos¦es: team/app#2, reope¦n !3"),
        ("a\0b", "a\ufffdb"),  # dropping it could join the halves of a secret
        ("`a\n\n@dev`", "`a\n\n@¦dev`"),
        ("\\`@dev`", "\\`@¦dev`"),
        ("| a | b |\n|-|-|\n| `x | @dev` |", "| a | b |\n|-|-|\n| `x | @¦dev` |"),
        ("<div>\n`@dev`\n</div>", "<div>\n`@¦dev`\n</div>"),
        ("a[^1]\n\n[^1]: @dev\n\n    @dev", "a[^1]\n\n[^1]: @¦dev\n\n    @¦dev"),
        ("````\n@cache\n```\n", "````\n@cache\n```\n````"),
        ("<!-- hidden", "<!-- hidden\n-->"),
        ("<pre>\nx", "<pre>\nx\n</pre>"),
    ],
)
def test_live_text_mentions_nobody_commands_nothing_and_ends_its_blocks(text, expected):
    assert escaped(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("![a](https://x.example/a)", "[a](https://x.example/a)"),
        ("![](//x.example/a)", "[image](//x.example/a)"),
        ("Hi!![a](https://x.example/a)", "Hi!¦[a](https://x.example/a)"),
        (f"![a]({FORGE}.x.example/a)", f"[a]({FORGE}.x.example/a)"),
        ("![a]\n\n[a]: https://x.example/a", "[a]\n\n[a]: https://x.example/a"),
        ("![defined elsewhere]", "!¦[defined elsewhere]"),
        ('<IMG alt="a @b" src="https://x.example/a"/>', '<a href="https://x.example/a">a b</a>'),
        ("<img src=/a srcset=https://x.example/a>", '<a href="/a">image</a>'),
        ("<source srcset=//x.example/a>", "&lt;source srcset=//x.example/a&gt;"),
        ("<img\nsrc=//x.example/a>", "&lt;img\nsrc=//x.example/a>"),
    ],
)
def test_another_hosts_image_becomes_a_link(text, expected):
    assert escaped(text) == expected


def test_what_is_cut_still_renders_and_stays_harmless():
    in_block = truncate("```\n" + "@cache\n" * 100 + "```", 200)
    assert "\u200b" not in in_block
    assert render(in_block).endswith("all of it.]</p>\n")
    assert "@dev" not in truncate("`" + "@dev " * 100 + "`", 200)


PIECES = [
    *("@dev", " ", "\n", "\n\n", "`", "``", "```", "~~~", "    ", "> ", "- ", "\\", "|", "|-|-|"),
    *("!", "[", "]", "(//x.example/a)", "![a](//x.example/a)", "<img src=//x.example/a>", "é"),
    *("<div>", "<pre>", "<!--", "-->", "<", ">", "/merge", "*"),
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.integers(90, 200))
def test_no_comment_has_a_live_mention_or_a_foreign_image(text, limit):
    comment = to_comment("<!-- harness:x -->", text, limit, FORGE)

    page = render(f"{comment}\n\nThe end.")
    assert len(comment.encode()) <= limit
    assert page.endswith("<p>The end.</p>\n")
    assert "<img" not in page
    text = re.sub(r"(?s)<code.*?</code>|<a href=.mailto.*?</a>|<a [^>]*>", "", page)
    assert not re.search(r"(?<![\w/])@dev", text)
