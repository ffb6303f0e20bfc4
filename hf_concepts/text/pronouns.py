"""Whether an English "her" or "his" owns the noun after it, as far as the words beside it tell."""

import regex

_END = r"(?![\w-])"
_DETERMINER = "an?|the|this|that|these|those|my|your|his|her|our|their|some|any"
_PAUSE = r"""\s*+(?:$|[^\w\s"“'‘$#(\[])|[ ]*+\n"""
_NO_NOUN = (
    rf"{_PAUSE}|\s++(?:{_DETERMINER}|to|in|on|at|of|for|from|with|by|about|into|as|and|or|but|if|so|because|when|while"
    r"|what|how|why|where|who|whether|than|is|was|are|were|has|have|had|be|would|could|should|did|does|i|you|he|she|it"
    r"|we|they|again|too|here|there|alone|today|tonight|yesterday|tomorrow|before|after|since|until|through|during"
    rf"|without|anymore|anyway|anything|something|nothing|everything){_END}"
)
_STANDS_ALONE = regex.compile(rf"(?i){_NO_NOUN}")
# These follow an object, as in "picked her up", far oftener than they begin a noun, as in "his down payment".
_PARTICLE = regex.compile(rf"(?i)\s++(?:over|up|down|out|off|away|around|go|get|do|feel|know|not|now){_END}")
_LY_NOUN = r"family|ally|belly|reply|supply|assembly|rally|monopoly|folly|bully|daily|weekly|monthly|yearly"
_ADVERB = regex.compile(rf"(?i)\s++(?!(?:{_LY_NOUN}){_END})\w\w+ly{_END}")
# These may begin a noun or follow an object: "her last week", "her back", "her changed my life".
_EITHER = regex.compile(
    r"(?i)\s++(?:(?:last|next|every|all|one|two|three|four|five|\d+|several|many|first|very|much|more|most|less|once"
    r"|twice|back|home|well|right|enough|later|soon|long|just|still|even|also|ever|never|always|often|sometimes|hard"
    r"|inside|outside|near|behind|across|past|like|either|both|will|can|may|might|must|said|says|seems?|makes?|made"
    rf"|went|came|(?:mon|tues|wednes|thurs|fri|satur|sun)day){_END}|\w+ (?:an?|the|my|your|me|him|us|them){_END}"
    rf"|\w\w+[^e\W]ed(?:{_NO_NOUN}))"
)
# These are matched backwards from the pronoun.
_STARTS_CLAUSE = regex.compile(r"(?ri)(?:^|[^\w\s]|\n|\b(?:and|but|that|because|when|while|if|although|where))\s*+")
# Verbs that take a second object or a complement: "gave her flowers", "made her happy", "saw her leave".
_TAKES_TWO = regex.compile(
    r"(?ri)\b(?:(?:giv|mak|leav|driv|writ|serv|charg|ow|nam|promis|sav|caus|prov|declar|notic)(?:e[sdn]?|ing)"
    r"|(?:send|tell|show|offer|ask|bring|buy|teach|pay|hand|wish|lend|sell|grant|award|feed|cost|let|help|see|hear"
    r"|watch|find|call|keep|get|catch|consider|want|elect|appoint|deny|allow|think|set|label|turn|render|deem)"
    r"(?:e?s|e?d|n|t?ing)?|gave|made|left|drove|wrote|sent|told|brought|bought|taught|paid|lent|sold|fed|saw|found"
    r"|kept|got|caught|denied|thought)\s++"
)


def owns(text: str, start: int, end: int) -> bool | None:
    """True of "her keys" and "his keys", False of "thanked her" and "it is his", and None where it may be either."""
    if _STANDS_ALONE.match(text, end):
        return False
    if _STARTS_CLAUSE.match(text, 0, start):
        return True
    if text[start:end].lower() == "his":
        return None if _PARTICLE.match(text, end) else True
    if _PARTICLE.match(text, end):
        return False
    if adverb := _ADVERB.match(text, end):  # or an adjective, as in "her early work"
        return False if _STANDS_ALONE.match(text, adverb.end()) else None
    return None if _EITHER.match(text, end) or _TAKES_TWO.match(text, 0, start) else True
