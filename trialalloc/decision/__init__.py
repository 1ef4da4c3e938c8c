"""From a protocol and what is known now, through the policy and its guardrails, to an arm."""
