"""The hooks that a plugin can implement. Hooks only register: the protocol selects by name."""

from collections.abc import Callable

from trialalloc.plugging import hookspec
from trialalloc.policy.contract import Policy

Register = Callable[[Policy], None]


@hookspec
def register_policies(register: Register) -> None:
    """Call `register` with each policy that this plugin provides."""
