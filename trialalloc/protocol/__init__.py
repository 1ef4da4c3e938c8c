"""The frozen, validated design of a trial."""

from trialalloc.protocol.design import Analysis, Guardrails, Protocol, ProtocolSource
from trialalloc.protocol.outcomes import Counts
from trialalloc.protocol.prior import prior_of
from trialalloc.protocol.section import STRICT, Section, refuse_unknown_keys, validated

__all__ = [
    "STRICT",
    "Analysis",
    "Counts",
    "Guardrails",
    "Protocol",
    "ProtocolSource",
    "Section",
    "prior_of",
    "refuse_unknown_keys",
    "validated",
]
