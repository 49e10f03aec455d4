"""Column names: which column a name means, and what a name suggests that its column holds."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np

# Follows each copy of a name, which so finds none of them.
REPEAT = re.compile(r" \[repeat \d+\]$")

# Ids, and the design of a study.
IDENTIFIER = re.compile(
    r"(?i:^(|unnamed: \d+|\.*1|index|row|rown(ames?|um(ber)?|r|o)|obs|seqn|case|record|subj)$"
    r"|^(p|s|u|pt|pat|sub|subj|case|rec|record|user|subject|patient|person|study|hh|resp)"
    r"[\W_]?(id|no|nr|num|code)$"
    r"|(^|[\W_])(id|mrn|patient|subject|person|participant|respondent|student|pupil|sample"
    r"|no|nr|number)$|^id[\W_])|[a-z]I[dD]$"
)
GROUPS = (
    r"(?:cluster|school|sch|site|centre|center|clinic|study|hospital|district|department|class)"
)
DESIGN = re.compile(
    rf"(?i)^(?:{GROUPS}|strata|stratum|psu|sdmv\w+|wave|visit|batch|plate|interviewer|lecturer)$"
    r"|^(?:[pfs]w(?:eigh|g)t|wt(?:int|mec)\w*)$"
    r"|^(?:sampl\w*|survey|design|final)[\W_]?w(?:eigh|g)?t$"
    r"|(?:^|[\W_])(?:zip|post(?:al)?[\W_]?code|zip[\W_]?(?:code|[35])|fips|plz)$"
)
# One of the first shows an export of Qualtrics, and only then are the others its own.
QUALTRICS = re.compile(
    r"(?i)response.?id|duration.{1,2}in.seconds.?|location.?(?:latitude|longitude|accuracy)"
    r"|recorded.?date|ip.?address|recipient.?(?:last.?name|first.?name|email)|user.?language"
    r"|external.?(?:data.?)?reference|distribution.?channel"
)
BESIDE_QUALTRICS = re.compile(
    r"(?i:progress|finished|(?:start|end).?date|response.type)|Status|Q_[A-Z][a-z]\w+"
    r"|.*_(?:(?:First|Last).Click|Page.Submit|Click.Count|DO(?:_\w+)?)"
)
REDCAP = re.compile(r"(?i)redcap_\w+|complete\?|.+_complete")
ID_ENDING = re.compile(r"(?i)(id|no|nr|num|code|key)$")
AMOUNT = re.compile(r"(?i)cost|charge|price|income|salary|pay|spend|amount|count(?!r|y)|reads|pop")
SURELY_ID = re.compile(r"(?i)id$|^id|subj|participant")

# The parts that a model's columns may play.
PERSON = r"subject|person|patient|participant|user|(^|[\W_])id$|^(seqn|pid|subj|resp\w*)$"
TRAIT = re.compile(r"(?i)(fe)?male|sex|gender|woman|urban|rural|married|arm|group|treat\w*")
CLOCK = r"day|week|beep|prompt|occasion|entry|period"

# Measurements, for `has_words`.
WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)")
AGE = re.compile(
    r"(^|_)age($|_(?!.*(d|days?|mo|months?|weeks?|c|cent\w*|z)$))"
    r"|(?<!w)(?<!st|us|os|le|er|nt)age_?y(ea)?rs?$"
)
NEVER_ZERO = re.compile(
    r"(^|_)(bmi|bmxbmi|sbp|sys_?bp|bp_?sys|systolic|blood_?pressure|glucose|height|body_?weight"
    r"|weight_?(kg|lbs?)|cholesterol|tot_?chol|heart_?rate|ha?emoglobin)($|_)"
)
TWO_VALUED = re.compile(r"(^|_)(sex|gender|male|female|is|has)($|_)")
LONG_TAILED = re.compile(r"(^|_)(length|days|cycle|stay|los)($|_)")


def respellings(columns: Collection[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map each column to the wanted name that it alone spells in another case or spacing."""
    if not (names := dict.fromkeys(wanted)):
        return {}
    present = dict.fromkeys(np.asarray(columns, object))
    absent = [name for name in names if name not in present]
    spare: dict[str, list[str]] = {}
    for column in present if absent else ():
        if column not in names:
            spare.setdefault(_key(column), []).append(column)
    return {own[0]: name for name in absent if len(own := spare.get(_key(name), [])) == 1}


def has_words(pattern: re.Pattern[str], name: str) -> bool:
    """Match a column's name with its words set apart, so that AgeYrs is age_yrs."""
    return pattern.search(WORD_BREAK.sub("_", name).lower()) is not None


def is_age(name: str) -> bool:
    """Say whether a column is named as an age in years."""
    return "age" in name.lower() and has_words(AGE, name)


def _key(name: str) -> str:
    return re.sub(r"[\s_.]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
