"""Read a thread's state from its checkpoints."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from langgraph.types import PregelTask, StateSnapshot

from signoff.integrations.langchain._pausing import signoff_interrupts

RESUMED_FROM = "signoff_resumed_from"


@dataclass(frozen=True)
class ThreadState:
    checkpoint: str | None  # None if the checkpointer has no such thread
    resumed_from: str | None  # the checkpoint that a resumer started from, if a resumer saved this one
    saved_at: float  # the time of the latest checkpoint, including those of subgraphs
    awaited: frozenset[str]  # the proposals that it is paused for
    is_interrupted: bool  # also by the developer's own `interrupt()`, but not by a breakpoint
    has_work: bool
    may_be_running: bool  # a task has neither ended nor paused

    @classmethod
    def of(cls, state: StateSnapshot) -> Self:
        levels = list(_levels(state))
        tasks = [task for level in levels for task in level.tasks if not _inner(task)]
        times = [datetime.fromisoformat(level.created_at).timestamp() for level in levels if level.created_at]
        return cls(
            checkpoint=state.config["configurable"]["checkpoint_id"] if state.created_at else None,
            resumed_from=str((state.metadata or {}).get(RESUMED_FROM) or "") or None,
            saved_at=max(times, default=0),
            awaited=frozenset(
                one.value["proposal_id"] for task in tasks for one in signoff_interrupts(task.interrupts)
            ),
            is_interrupted=any(task.interrupts for task in tasks),
            has_work=bool(state.tasks),
            may_be_running=any(not (task.interrupts or task.error) and task.result is None for task in tasks),
        )


def _levels(state: StateSnapshot) -> Iterator[StateSnapshot]:
    yield state
    for inner in filter(None, map(_inner, state.tasks)):
        yield from _levels(inner)


def _inner(task: PregelTask) -> StateSnapshot | None:
    """Return the task's running subgraph, if any. The task's own interrupts are then out of date."""
    inner = task.state
    return inner if isinstance(inner, StateSnapshot) and inner.tasks and task.result is None else None
