"""What R's and patsy's formulas can say and forestry's cannot, with the way to say it here."""

import re

from forestry.errors import ForestryError

RANDOM_EFFECTS = "For a random effect, pass clusters='site', or adjust for it as in y ~ x | factor(site)."
_FUNCTIONS = {
    "cbind": "Give each trial a row; or each outcome a row, with its count as frequencies= and its group as clusters=. "
    "For several responses, fit each in turn.",
    "poly|ns|bs|s|te|ti|rcs|pspline|cr|lo|pol": "Name the variable alone: trees, rules and covariates find curves.",
    "scale|center|standardize": "Name the variable alone: no result depends on its unit.",
    r"frailty(\.\w+)?|Error": RANDOM_EFFECTS,
    "interaction": "Write factor(a):factor(b).",
    "ifelse": "Write the condition alone, as in I(age > 50), or compute it as a column.",
    "cut": "Name the variable alone, so that the trees cut it; or write I(age %/% 10).",
    "relevel": "Cast the column to a pl.Enum whose first level is the reference, or pass positive= for a response.",
    r"as\.Date|as\.POSIXct": "Write the date in quotes, as in I(day > '2020-02-01').",
    "difftime": "Write I(end - start), which is in days.",
    "Hist": "Write Surv(time, factor(status)).",
    "Q": "Put the name in backticks.",
}
_ADVICE = {
    r"\b(\w+:::?|np\.)(?=[\w.]+\s*\()": "Write the function without its package, as in Surv(time, status) or log(x).",
    r"(?<![\w.])\(\s*[01]\s*(\+[^()|]*)?\|[^()]*\)": RANDOM_EFFECTS,
    r"&&|\|\|": "Write & or | once.",
    **{rf"(?<![\w.])({names})(?=\s*\()": advice for names, advice in _FUNCTIONS.items()},
}
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")


def refuse_other_spellings(formula: str) -> None:
    bare = _QUOTED.sub("_", formula)
    for pattern, advice in _ADVICE.items():
        if found := re.search(pattern, bare):
            raise ForestryError(f"A forestry formula has no {found[0]!r}. {advice}")
