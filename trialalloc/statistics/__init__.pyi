from .comparisons import binary_p_value as binary_p_value
from .comparisons import normal_p_value as normal_p_value
from .intervals import student_interval as student_interval
from .intervals import wilson_interval as wilson_interval
from .masses import rate_masses as rate_masses
from .masses import student_masses as student_masses
