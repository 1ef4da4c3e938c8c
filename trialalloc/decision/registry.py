"""The installed policies, found through the `trialalloc` entry point group."""

from dataclasses import dataclass, field
from importlib.metadata import entry_points

from trialalloc.errors import PolicyError
from trialalloc.plugging import manager_of
from trialalloc.policy import Policy, hooks
from trialalloc.text import fold, match, quoted, suggestion


@dataclass(frozen=True)
class Registry:
    policies: dict[str, Policy] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # by plugin or policy name

    def __getitem__(self, name: str) -> Policy:
        if found := match(name, self.policies):
            return self.policies[found]
        if broken := match(name, self.problems):
            raise PolicyError(self.problems[broken])
        advice = " ".join([suggestion(name, self.policies), *self.problems.values()])
        raise PolicyError(f"No policy named {quoted(name)} is installed. {advice}")


def installed_policies() -> Registry:
    """Load every plugin. One that is broken is reported, and does not hinder the others."""
    registry = Registry()
    offers: dict[str, list[tuple[Policy, str]]] = {}
    for entry in entry_points(group="trialalloc"):
        try:
            for policy in _policies_of(entry.load()):
                offers.setdefault(fold(policy.name), []).append((policy, entry.value))
        except (Exception, SystemExit) as error:
            registry.problems[entry.name] = (
                f"The plugin {quoted(entry.name)} ({entry.value}) failed to load: "
                f"{type(error).__name__}: {' '.join(str(error).split())}"
            )
    for name, offered in sorted(offers.items()):
        if len(offered) == 1:
            registry.policies[offered[0][0].name] = offered[0][0]
        else:  # choosing either could change a running trial
            modules = " and ".join(module for _, module in offered)
            registry.problems[name] = (
                f"The policy {quoted(name)} is provided by {modules}. Uninstall all but one."
            )
    return registry


def installed_policy(name: str) -> Policy:
    return installed_policies()[name]


def _policies_of(plugin: object) -> list[Policy]:
    manager = manager_of(plugin, hooks)
    policies: list[Policy] = []
    manager.hook.register_policies(register=policies.append)
    for policy in policies:
        if not isinstance(policy, Policy):
            raise TypeError(f"register() takes a Policy, not {type(policy).__name__}.")
    return policies
