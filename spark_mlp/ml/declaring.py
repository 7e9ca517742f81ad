"""Declaring a param once: its name, meaning, default and constraint."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

from pyspark.ml.param import Param, Params, TypeConverters

from spark_mlp.errors import InputError, suggestion

P = TypeVar("P", bound=Params)


class Rule(NamedTuple):
    """`convert` gives the stored form, which must pass `test`. `text` says so in an error."""

    text: str
    convert: Callable[[Any], Any]
    test: Callable[[Any], bool] = lambda value: True


TEXT = Rule("a string", TypeConverters.toString)
FLAG = Rule("True or False", TypeConverters.toBoolean)
COUNT = Rule("a whole number from 1 up", TypeConverters.toInt, lambda n: n >= 1)
POSITIVE = Rule("a number above 0", TypeConverters.toFloat, lambda x: 0 < x < math.inf)
NOT_NEGATIVE = Rule("a number from 0 up", TypeConverters.toFloat, lambda x: 0 <= x < math.inf)
SHARE = Rule("at least 0 and below 1", TypeConverters.toFloat, lambda x: 0 <= x < 1)


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", TypeConverters.toString, choices.__contains__)


class Setting(Param):
    """A Param named for its attribute: `tol = Setting("when to stop", POSITIVE, 1e-6)`."""

    def __init__(self, doc: str, rule: Rule, default: Any = None) -> None:
        super().__init__(Params._dummy(), "", doc, self._checked)
        self.rule, self.default = rule, default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def _checked(self, value: Any) -> Any:
        try:
            converted = self.rule.convert(value)
            if self.rule.test(converted):
                return converted
        except (TypeError, OverflowError):
            pass
        raise InputError(f"{self.name} is {value!r:.80}, but must be {self.rule.text}.")

    def getter(self) -> Callable[[Any], Any]:
        """A method that gives the value, or None if the param has neither value nor default."""
        return lambda stage: stage._value(self.name)


def setter(name: str) -> Callable[[P, Any], P]:
    """A method that sets the param of this name and returns the stage."""
    return lambda stage, value: stage._set(**{name: value})


class Declared(Params):
    """A stage whose Settings give their defaults, and which is built from keywords."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        settings = [param for param in self.params if isinstance(param, Setting)]
        self._setDefault(**{s.name: s.default for s in settings if s.default is not None})
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        """Set params by name. None unsets one."""
        return self._set(**params)

    def _set(self, **params: Any) -> Self:
        for name, value in params.items():
            if not self.hasParam(name):
                hint = suggestion(name, (param.name for param in self.params))
                raise TypeError(f"{type(self).__name__} has no param {name!r}. {hint}")
            if value is None:
                self.clear(self.getParam(name))
            else:
                super()._set(**{name: value})
        return self

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None
