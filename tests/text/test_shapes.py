import pytest

from hf_concepts.text.shapes import masked, masked_part, shaped


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ref 4471, paid 12.50", "ref <number>, paid <number>.<number>"),
        ("card 4111-1111 or ٤٥٦", "card <number>-<number> or <number>"),
        ("Write to jo.roe+shop@mail.example.org.", "Write to <email>."),
        ("请联系jo@example.cn谢谢，订单123号", "请联系<email>谢谢，订单<number>号"),
        ("see https://example.org/u/jo?id=7, or (www.example.org).", "see <url>, or (<url>)."),
        ("@jo_roe thanks, lunch @ noon", "<handle> thanks, lunch @ noon"),
        ("IBAN DE44X21 from jo1985", "IBAN <code> from <code>"),
        ("an mp3 of the 1990s", "an mp<number> of the <number>s"),
        ("It's a well-known #fact.", "It's a well-known #fact."),
    ],
)
def test_what_may_be_private_is_written_as_its_shape(text, expected):
    assert masked(text) == expected == masked(expected)


def test_a_piece_of_an_address_is_masked_too():
    text = "ask jo.roe@example.org now"
    assert masked_part(text, shaped(text), 7, 10) == "<email>"
    assert masked_part(text, shaped(text), 0, 6) == "ask <email>"
    assert masked_part(text, shaped(text), 23, 26) == "now"
