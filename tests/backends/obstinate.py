"""Backends that give a schema's search no evidence, or that hide a fault from a shallow one."""

import os
import time

from correct import Matcher
from msgspec.structs import replace

from conformance.core.constraint import Json
from conformance.core.dialect import NARROWEST


class RefusesEverySchema(Matcher):
    @staticmethod
    def read(kind, text):
        raise ValueError("no")


class RaisesOnEveryMask(Matcher):
    def mask(self):
        raise RuntimeError("no")


class MasksEveryToken(Matcher):
    def allowed(self):
        return super().allowed() & False


class DiesOnEveryToken(Matcher):
    def accept(self, token):
        os._exit(1)


class HangsInArrays(Matcher):
    def mask(self):
        if self.position.output.endswith(b"["):
            time.sleep(3600)
        return super().mask()


class HitsALimitInArrays(Matcher):
    def mask(self):
        if self.position.output.endswith(b"["):
            raise RuntimeError("out of fuel")
        return super().mask()


class CannotStopForcing(Matcher):
    """Like an engine's wrapper, it has no call that switches token forcing off."""

    dialect = replace(Matcher.dialect, token_forcing=True)


class StraysWithoutEnd(Matcher):
    """After a `#` in an array, it takes `#` for ever."""

    strayed = False

    def allowed(self):
        allowed = super().allowed() & (not self.strayed)
        allowed[ord("#")] |= self.position.output.endswith(b"[")
        return allowed

    def accept(self, token):
        if token == ord("#") and self.allowed()[token]:
            self.strayed = True
            return True
        return super().accept(token)


class SortsKeys(Matcher):
    """It says that keys come in the order of `properties`."""

    dialect = NARROWEST

    @staticmethod
    def read(kind, text):
        schema = Matcher.read(kind, text).schema
        return Json({**schema, "properties": dict(sorted(schema.get("properties", {}).items()))})
