"""The families that a rule model or a saved file may name."""

from forestry.regression.cox import Cox
from forestry.regression.families import Binomial, Family, Huber, Multinomial, Poisson

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Family,
    "huber": Huber,
    "binomial": Binomial,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "cox": Cox,
}
