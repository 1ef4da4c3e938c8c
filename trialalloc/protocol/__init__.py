"""The frozen, validated design of a trial."""

from trialalloc.protocol.design import Analysis, Guardrails, Protocol
from trialalloc.protocol.outcomes import Counts
from trialalloc.protocol.section import Section, validated

__all__ = ["Analysis", "Counts", "Guardrails", "Protocol", "Section", "validated"]
