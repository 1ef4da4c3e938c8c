"""What a record says of someone before they are allocated."""

from collections.abc import Iterable, Mapping

from trialalloc import InvalidInputError, Protocol
from trialalloc.text import fold, match, quoted
from trialalloc_redcap.mapping import Allocating
from trialalloc_redcap.project import COMPLETE, Project, Record

_MEANINGS = {"yes": True, "true": True, "no": False, "false": False}
_TICKED = {"1": True, "0": False}


class Screening:
    def __init__(self, protocol: Protocol, project: Project, mapping: Allocating) -> None:
        self._protocol = protocol
        self._project = project
        self._required = protocol.checks.required if protocol.checks else {}
        self._factors = _fields_for(protocol.factors, mapping.factors, "factor")
        self._questions = _fields_for(self._required, mapping.answers, "question")
        self._meanings = {field: self._meanings_of(field) for field in self._questions.values()}
        for field, codes in mapping.ready.items():
            project.require_codes(field, codes)
        self._conditions = {project.status_of(mapping.form): (COMPLETE,), **mapping.ready}
        self.columns = [*self._conditions, *self._factors.values(), *self._questions.values()]

    def is_ready(self, record: Record) -> bool:
        """Someone whose answer rules them out has failed screening, which needs no attention."""
        is_ruled_out = any(
            self._meanings[field].get(record[field]) is (not self._required[question])
            for question, field in self._questions.items()
        )
        meets_conditions = all(record[field] in codes for field, codes in self._conditions.items())
        return meets_conditions and not is_ruled_out

    def answers(self, record: Record) -> dict[str, bool]:
        answers = {}
        for question, field in self._questions.items():
            if record[field] not in self._meanings[field]:
                raise InvalidInputError(f"{quoted(field)} says neither yes nor no.")
            answers[question] = self._meanings[field][record[field]]
        return answers

    def levels(self, record: Record) -> dict[str, str]:
        """The protocol can name a level by its label, or by its code."""
        levels = {}
        for factor, field in self._factors.items():
            code = record[field]
            if not code or code in self._project.missing_codes:
                raise InvalidInputError(f"{quoted(field)} has no value.")
            choices = self._project.choices(field)
            own = self._protocol.factors[factor]
            by_label = match(choices.get(code, code), own)
            if by_label and match(code, own) not in (None, by_label):
                raise InvalidInputError(
                    f"{quoted(field)} names one level by code, and one by label."
                )
            levels[factor] = by_label or code
        return levels

    def _meanings_of(self, field: str) -> dict[str, bool]:
        """Go by the labels, since 1 can be the code for either answer."""
        if self._project.field(field)["field_type"] == "checkbox":
            return _TICKED
        labels = {code: fold(label) for code, label in self._project.choices(field).items()}
        meanings = {code: _MEANINGS[label] for code, label in labels.items() if label in _MEANINGS}
        if len(set(meanings.values())) < 2:
            raise InvalidInputError(f"{quoted(field)} needs the choices Yes and No.")
        return meanings


def _fields_for(names: Iterable[str], stated: Mapping[str, str], what: str) -> dict[str, str]:
    fields = {name: name for name in names}
    for name, field in stated.items():
        if (own := match(name, fields)) is None:
            raise InvalidInputError(f"The trial has no {what} {quoted(name)}.")
        fields[own] = field
    return fields
