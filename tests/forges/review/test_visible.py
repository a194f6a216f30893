import pytest

from harness.forges.review.visible import MAX_SOURCE, visible_text

AS_TAG_CHARACTERS = "".join(chr(0xE0000 + ord(char)) for char in "hidden")


@pytest.mark.parametrize(
    "source",
    [
        "<!-- hidden -->",
        "A <!-- hidden\nhidden --> B",
        "<!-- a -- > hidden -->",
        "<!-- never closed\n\nhidden",
        "<div>\n<!--\n\nhidden",
        "<?hidden?> <!HIDDEN hidden> <![CDATA[hidden]]>",
        "[//]: # (hidden)",
        "- [hidden]: #",
        '[a](https://example.com/hidden "hidden") ![hidden](hidden.png)',
        "<a title='> hidden' hidden>a</a> <hidden>",
        "A <script>hidden</script> <STYLE>\n\nhidden",
        "| a |\n|---|\n| b | hidden |",
        "```py hidden\ncode\n```",
        AS_TAG_CHARACTERS,
        "&#xE0068;&#xE0100;",
        pytest.param(f"A <!-- hidden {'.' * MAX_SOURCE} -->", id="past the limit"),
    ],
)
def test_what_the_page_does_not_show_is_left_out(source):
    text = visible_text(f"Shown\n\n{source}")
    assert text.startswith("Shown")
    assert "hidden" not in text
    assert text.isascii()


@pytest.mark.parametrize(
    "source",
    [
        "Plain text,\n\n  as *it* was typed: naïve, 日本語",
        "If a < b && __init__ fails, `<!-- this -->` shows at https://example.com/?a=1&b=2",
        "Try:\n\n```\n<!-- code -->\n    &amp;\n```\n\nThanks",
        "## Steps\n\n1. [x] One\n2. Two\n\n- A\n  - B\n\n> Quoted",
    ],
)
def test_the_rest_is_kept(source):
    assert visible_text(source) == source


def test_a_table_keeps_its_rows():
    rows = visible_text("| a | b |\n|---|---|\n| 1 | [2](#x) |").split("\n")
    assert [row.strip() for row in rows if row] == ["a | b |", "1 | 2 |"]


def test_text_that_goes_with_an_element_is_said_to_be_missing():
    assert visible_text("The <title> is wrong").endswith("starts here is left out.]")
