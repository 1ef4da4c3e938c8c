"""The hooks that a plugin can implement. Hooks only register: the protocol selects by name."""

from collections.abc import Callable

import pluggy

from trialalloc.policy.contract import Policy

Register = Callable[[Policy], None]

hookspec = pluggy.HookspecMarker("trialalloc")
hookimpl = pluggy.HookimplMarker("trialalloc")


@hookspec
def register_policies(register: Register) -> None:
    """Call `register` with each policy that this plugin provides."""
