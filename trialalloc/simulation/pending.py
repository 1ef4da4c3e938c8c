"""A run's awaited outcomes: a plain queue if they fall due in turn, and otherwise a heap."""

from typing import Any

from trialalloc.compiled import inline_kernel, leaf_kernel
from trialalloc.simulation.lanes import copy_person


@inline_kernel
def await_outcome(pending: Any, run: Any, in_turn: bool, person: Any) -> None:
    """`run.enrolled` already counts this person."""
    place = run.enrolled - 1
    if not in_turn:
        place -= run.reported
        while place > 0 and pending[(place - 1) // 2].due > person.due:
            pending[place] = pending[(place - 1) // 2]
            place = (place - 1) // 2
    copy_person(pending[place], person)


@inline_kernel
def earliest(pending: Any, run: Any, in_turn: bool) -> Any:
    return pending[run.reported if in_turn else 0]


@inline_kernel
def remove_earliest(pending: Any, run: Any, in_turn: bool) -> None:
    run.reported += 1
    if not in_turn:
        _sift_down(pending, run.enrolled - run.reported)


@leaf_kernel
def _sift_down(heap: Any, size: int) -> None:
    place, last = 0, heap[size]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and _is_before(heap[child + 1], heap[child])
        if not _is_before(heap[child], last):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = last


@inline_kernel
def _is_before(one: Any, other: Any) -> bool:
    return bool((one.due < other.due) | ((one.due == other.due) & (one.number < other.number)))
