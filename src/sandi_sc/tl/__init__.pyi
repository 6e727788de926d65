from ._classify import classify as classify
from ._embed import embed as embed
from ._phenotyper import Phenotyper as Phenotyper
from ._references import set_references as set_references
