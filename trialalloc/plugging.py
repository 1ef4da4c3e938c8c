"""The pluggy markers. They live apart so that an observer's plugin need not load a compiler."""

import pluggy

hookspec = pluggy.HookspecMarker("trialalloc")
hookimpl = pluggy.HookimplMarker("trialalloc")


def manager_of(plugin: object, specifications: object) -> pluggy.PluginManager:
    """A manager for one plugin alone, so that its faults are its own."""
    manager = pluggy.PluginManager("trialalloc")
    manager.add_hookspecs(specifications)  # type: ignore[arg-type]
    manager.register(plugin)
    manager.check_pending()
    if not manager.get_hookcallers(plugin):
        raise TypeError("it implements no hook. Is @hookimpl missing?")
    return manager
