"""Builds that give no evidence, or less than they seem to."""

import os
import time

from correct import Matcher
from msgspec.structs import replace
from parsing import parse

STAGES = "start", "load", "compile", "new", "mask", "accept"
WAYS = "refuses", "raises", "hangs", "dies"


class Broken(Matcher):
    """Correct, but for every call at one stage. `BROKEN` names a way and a stage."""

    @staticmethod
    def reach(stage):
        """Whether to refuse, at a stage where that needs no error."""
        way, broken = os.environ["BROKEN"].split()
        if stage != broken:
            return False
        if way == "hangs":
            time.sleep(3600)
        if way == "dies":
            os._exit(3)
        if way == "refuses" and stage in ("mask", "accept"):
            return True
        raise (ValueError if way == "refuses" else RuntimeError)(f"no {stage} today")

    def __init__(self, grammar, stop_ids):
        self.reach("new")
        super().__init__(grammar, stop_ids)

    def mask(self):
        return bytes(len(super().mask())) if self.reach("mask") else super().mask()

    def accept(self, token):
        return not self.reach("accept") and super().accept(token)


class RefusesReferences(Matcher):
    @staticmethod
    def read(kind, text):
        if '"$ref"' in text:
            raise ValueError("references are not supported")
        return parse(kind, text)


class FailsAlongReferences(Matcher):
    def __init__(self, grammar, stop_ids):
        super().__init__(grammar, stop_ids)
        self.refers = "$ref" in repr(self.position.reference.constraint)

    def mask(self):
        if self.refers:
            raise RuntimeError("out of fuel")
        return super().mask()


class RefusesQuotes(Matcher):
    def accept(self, token):
        return self.vocabulary.text([token]) != b'"' and super().accept(token)


class RefusesSchemas(Matcher):
    @staticmethod
    def read(kind, text):
        if kind == "json_schema":
            raise ValueError("the converter is broken")
        return parse(kind, text)


class FailsInAString(Matcher):
    """`MESSAGE` is what it says."""

    def mask(self):
        if self.position.output == b'"':
            raise RuntimeError(os.environ["MESSAGE"])
        return super().mask()


class NeverEndsAfterAStray(Matcher):
    """It allows `!` anywhere, and from then on nothing else."""

    def allowed(self):
        allowed = super().allowed()
        if self.position.illegal:
            allowed[:] = False
        allowed[self.vocabulary.spellings[b"!"]] = True
        return allowed


class CountsWrongly(Matcher):
    def validate(self, tokens):
        return -5


class KernelNeedsAnAbsentPackage(Matcher):
    @classmethod
    def load_kernel(cls):
        import no_such_package  # noqa: F401


class KernelDoesNotBuild(Matcher):
    @classmethod
    def load_kernel(cls):
        raise RuntimeError("Error building extension: nvcc -c a.cu\na.cu(3): error: expected a ;")


class AlwaysForces(Matcher):
    """Its adapter has no `without_forcing`, which decoding needs."""

    dialect = replace(Matcher.dialect, token_forcing=True)
