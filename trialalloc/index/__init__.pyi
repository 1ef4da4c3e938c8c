from .bernoulli import Index as Index
from .bernoulli import gittins as gittins
from .pandora import cohort_prize as cohort_prize
from .pandora import reservation_value as reservation_value
from .priors import Beta as Beta
from .priors import Discrete as Discrete
from .priors import Mixture as Mixture
from .priors import Prior as Prior
