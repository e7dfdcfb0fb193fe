"""A measured value, and the target that it may have."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    note: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {None: "", True: ": met", False: ": MISSED"}[self.met]
        return (
            f"{self.name:72} {self.value:10,.{2 if self.value < 10 else 1}f}  {self.note}{verdict}".rstrip()
        )


def at_most(name: str, value: float, most: float) -> Figure:
    return Figure(name, value, f"at most {most:g}", value <= most)


def at_least(name: str, value: float, least: float) -> Figure:
    return Figure(name, value, f"at least {least:g}", value >= least)
