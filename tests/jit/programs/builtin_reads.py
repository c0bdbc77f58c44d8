"""What Python's own builtins read, or run, on behalf of the traced code."""

import collections
import contextlib
import contextvars
import copy
import dataclasses
import enum
import functools
import itertools
import types
import typing

import numpy as np
from jit.cases import case, fixed, tensor

import jitgraph as paddle
from jitgraph import nn
from jitgraph.nn import functional as F


def calls(compiled, change=lambda i: None):
    """The results of four calls, after each of which the outside state is changed."""
    results = []
    for i in range(4):
        results.append(compiled(tensor([1.0, -2.0, 3.0]) + i))
        change(i + 2)
    return results


def scaled(x, gain=1.0, shift=0.0):
    return x * gain + shift


@case
def partial_of_a_configured_partial(jit):
    cfg = types.SimpleNamespace(loss=functools.partial(scaled, gain=1.0))

    def f(x):
        return functools.partial(cfg.loss, shift=1.0)(x)

    return calls(jit(f), lambda i: setattr(cfg, "loss", functools.partial(scaled, gain=float(i))))


@case
def wraps_copies_attributes(jit):
    def term(x):
        return x * x

    term.weight = 1.0

    def f(x):

        @functools.wraps(term)
        def mean(x):
            return term(x).mean()

        return mean(x) * mean.weight

    return calls(jit(f), lambda i: setattr(term, "weight", float(i)))


@case
def wraps_copies_the_name(jit):
    def make(k):

        def top(x):
            return x * 2

        top.__name__ = f"top{k}"
        return top

    metrics = [make(1)]

    def f(x):
        g = functools.wraps(metrics[0])(lambda x: metrics[0](x).sum())
        return {g.__name__: g(x)}

    return calls(jit(f), lambda i: metrics.__setitem__(0, make(i)))


@case
def named_tuple_made_from_a_row(jit):
    Hyper = collections.namedtuple("Hyper", "gain shift")
    row = [1.0, 0.5]

    def f(x):
        h = Hyper._make(row)
        return x * h.gain + h.shift

    return calls(jit(f), lambda i: row.__setitem__(0, float(i)))


@case
def tuple_subclass_with_new(jit):
    class Weights(tuple):
        def __new__(cls, items):
            return super().__new__(cls, items)

    ws = [1.0]

    def f(x):
        return sum(w * x for w in Weights(ws))

    return calls(jit(f), lambda i: ws.append(float(i)))


@case
def named_tuple_default_is_shared(jit):
    shared = {"gain": 1.0}

    class Job(typing.NamedTuple):
        x: object
        options: dict = shared

    def f(x):
        job = Job(x)
        return job.x * job.options["gain"]

    return calls(jit(f), lambda i: shared.update(gain=float(i)))


@case
def with_unpacks_a_list(jit):
    stats = [0.0, 1.0]

    @contextlib.contextmanager
    def statistics():
        yield stats

    def f(x):
        with statistics() as (mean, std):
            return (x - mean) / std

    return calls(jit(f), lambda i: stats.__setitem__(1, float(i)))


@case
def with_unpacks_an_object(jit):
    class Pair:
        def __init__(self):
            self.a, self.b = (1.0, 2.0)

        def __enter__(self):
            return self

        def __exit__(self, *e):
            return False

        def __iter__(self):
            return iter((self.a, self.b))

    p = Pair()

    def f(x):
        with p as (a, b):
            y = x * a + b
        return y

    return calls(jit(f), lambda i: setattr(p, "a", float(i)))


@case
def context_variable_default(jit):
    defaults = {"gain": 1.0}
    options = contextvars.ContextVar("options", default=defaults)

    def f(x):
        return x * options.get()["gain"]

    return calls(jit(f), lambda i: defaults.update(gain=float(i)))


@case
def class_getitem_registry(jit):
    class Registry:
        table = {"act": F.relu}

        def __class_getitem__(cls, name):
            return cls.table[name]

    def f(x):
        return Registry["act"](x)

    return calls(jit(f), lambda i: Registry.table.update(act=[paddle.tanh, paddle.abs][i % 2]))


@case
def enum_missing_reads_aliases(jit):
    aliases = {"default": "sum"}

    class Reduce(enum.Enum):
        SUM = "sum"
        MEAN = "mean"

        @classmethod
        def _missing_(cls, value):
            return cls(aliases[value])

    def f(x):
        return x.sum() if Reduce("default") is Reduce.SUM else x.mean()

    return calls(jit(f), lambda i: aliases.update(default=["mean", "sum"][i % 2]))


@case
def enum_value_is_a_config(jit):
    class Preset(enum.Enum):
        SMALL = {"gain": 1.0}
        LARGE = {"gain": 9.0}

    def f(x):
        return x * Preset.SMALL.value["gain"]

    return calls(jit(f), lambda i: Preset.SMALL.value.update(gain=float(i)))


@case
def frozenset_of_frozen_layers(jit):
    a, b = (fixed(nn.Linear(3, 3)), fixed(nn.Linear(3, 3)))
    skipped = frozenset([a])

    def f(x, layer):
        return x if layer in skipped else layer(x)

    g = jit(f)
    return [g(tensor([1.0, -2.0, 3.0]), layer) for layer in (a, b, a, b)]


@case
def frozenset_of_terms(jit):
    class Term:
        def __init__(self):
            self.weight = 1.0

    t = Term()
    terms = frozenset([t])

    def f(x):
        return sum(x * term.weight for term in terms)

    return calls(jit(f), lambda i: setattr(t, "weight", float(i)))


@case
def starred_set_counts_distinct(jit):
    class Head:
        pass

    heads = [Head(), Head()]

    def f(x):
        return x / len({*heads})

    return calls(jit(f), lambda i: heads.__setitem__(1, heads[0] if i % 2 == 0 else Head()))


@case
def hash_of_a_config(jit):
    @dataclasses.dataclass(unsafe_hash=True)
    class Config:
        width: int = 1

    cfg = Config()

    def f(x):
        return x * (hash(cfg) % 97)

    return calls(jit(f), lambda i: setattr(cfg, "width", i))


@case
def last_error_is_reported(jit):
    state = types.SimpleNamespace(error=ValueError("first"))

    def f(x):
        return (x * 2, f"last: {state.error}")

    return calls(jit(f), lambda i: setattr(state, "error", ValueError(f"step {i}")))


@case
def error_text_holds_a_list(jit):
    missing = ["a"]

    def f(x):
        try:
            raise ValueError("missing", missing)
        except ValueError as e:
            return (x * 2, str(e))

    return calls(jit(f), lambda i: missing.append(str(i)))


@case
def ordered_config_resolves_items(jit):
    class Config(collections.OrderedDict):
        def __getitem__(self, key):
            v = super().__getitem__(key)
            return v() if callable(v) else v

    box = [1.0]
    cfg = Config(gain=lambda: box[0], shift=1.0)

    def f(x):
        return scaled(x, **cfg)

    return calls(jit(f), lambda i: box.__setitem__(0, float(i)))


@case
def dict_hides_private_keys(jit):
    class Losses(dict):
        def keys(self):
            return [k for k in super().keys() if not k.startswith("_")]

    d = Losses(a=1.0, _b=2.0)

    def f(x):
        return x * sum({**d}.values())

    return calls(jit(f), lambda i: d.update(a=float(i)))


@case
def dict_of_a_delegating_config(jit):
    class Config:
        def __init__(self, **k):
            self._d = k

        def __getattr__(self, name):
            return getattr(self._d, name)

        def __getitem__(self, k):
            return self._d[k]

    cfg = Config(gain=1.0)

    def f(x):
        return scaled(x, **dict(cfg))

    return calls(jit(f), lambda i: cfg.update(gain=float(i)))


@case
def dict_subclass_overrides_copy(jit):
    class Options(dict):
        copies = 0

        def copy(self):
            self.copies += 1
            return Options(super().copy())

    o = Options(gain=1.0)

    def f(x):
        return scaled(x, **o.copy())

    return (calls(jit(f)), o.copies)


@case
def proxy_reports_the_class(jit):
    class Proxy:
        def __init__(self, inner):
            self.inner = inner

        @property
        def __class__(self):
            return type(self.inner)

    p = Proxy(nn.ReLU())

    def f(x):
        return x * 2 if isinstance(p, nn.ReLU) else x

    return calls(jit(f), lambda i: setattr(p, "inner", [nn.Tanh(), nn.ReLU()][i % 2]))


@case
def attr_dict_made_inside(jit):
    class AttrDict(dict):
        def __init__(self, **k):
            super().__init__(**k)
            self.__dict__ = self

    def f(x):
        out = AttrDict(y=x * 2)
        out.z = out.y + 1
        return out

    def use(o):
        o.w = 1
        return (sorted(o), o.z, o["z"])

    return [use(o) for o in calls(jit(f))]


@case
def deque_by_keywords(jit):
    recent = [1.0]

    def f(x):
        return x * sum(collections.deque(iterable=recent, maxlen=2))

    return calls(jit(f), lambda i: recent.append(float(i)))


@case
def itertools_by_keywords(jit):
    fields = [1.0, 2.0, 3.0]

    def f(x):
        return sum((x * a * b for a, b in itertools.combinations(iterable=fields, r=2)))

    return calls(jit(f), lambda i: fields.append(float(i)))


@case
def copy_of_a_sentinel(jit):
    class Auto:
        one = None

        def __new__(cls):
            if cls.one is None:
                cls.one = super().__new__(cls)
            return cls.one

    AUTO = Auto()
    cfg = {"gain": AUTO}

    def f(x):
        c = copy.deepcopy(cfg)
        return x if c["gain"] is AUTO else x * 2

    return calls(jit(f), lambda i: cfg.update(gain=[2.0, AUTO][i % 2]))


@case
def field_default_is_an_object(jit):
    class Schedule:
        def __init__(self):
            self.gain = 1.0

    s = Schedule()

    @dataclasses.dataclass
    class Config:
        schedule: Schedule = s

    def f(x):
        return x * dataclasses.fields(Config)[0].default.gain

    return calls(jit(f), lambda i: setattr(s, "gain", float(i)))


@case
def field_metadata_weights(jit):
    meta = {"weight": 1.0}

    @dataclasses.dataclass
    class Losses:
        fit: object = dataclasses.field(metadata=meta)

    def f(x):
        out = Losses(x * x)
        return sum(getattr(out, q.name) * q.metadata["weight"] for q in dataclasses.fields(out))

    return calls(jit(f), lambda i: meta.update(weight=float(i)))


@case
def str_subclass_is_made_of_a_list(jit):
    class Key(str):
        def __new__(cls, parts):
            return super().__new__(cls, parts)

    parts = ["a"]

    def f(x):
        return {str(Key(parts)): x + 1}

    return calls(jit(f), lambda i: parts.append(str(i)))


@case
def fromkeys_of_a_subclass(jit):
    log = []

    class Meters(dict):
        def __setitem__(self, k, v):
            log.append(k)
            super().__setitem__(k, v)

    names = ["a"]

    def f(x):
        m = Meters.fromkeys(names, 0.0)
        return x * len(m)

    return (calls(jit(f), lambda i: names.append(str(i)) if i == 3 else None), log)


@case
def partial_of_a_foreign_partial(jit):
    rng = np.random.RandomState(0)
    p = functools.partial(rng.normal, 0.0)

    def f(x):
        return x * functools.partial(p, 2.0)()

    return calls(jit(f))


@case
def enum_case_insensitive(jit):
    class R(enum.StrEnum):
        SUM = "sum"
        MEAN = "mean"

        @classmethod
        def _missing_(cls, value):
            for m in cls:
                if m.value == value.lower():
                    return m
            return super()._missing_(value)

    def f(x):
        try:
            R("no")
        except ValueError as e:
            t = str(e)
        return (x.sum() if R("SUM") is R.SUM else x.mean(), t)

    return calls(jit(f))


@case
def with_unpacks_in_a_tensor_loop(jit):
    @contextlib.contextmanager
    def two(x):
        yield (x, (x + 1, 2))

    def f(x):
        while x.sum() < 30:
            with two(x) as (a, (b, *c)), paddle.no_grad():
                x = a + b
        with contextlib.suppress(ValueError), two(x) as (p, q, r):
            x = x * 0
        return x

    return calls(jit(f))


@case
def ordered_dict_asks_a_subclass_for_its_keys(jit):
    class L(dict):
        def keys(self):
            return [k for k in super().keys() if k != "b"]

    d = L(a=1.0, b=2.0)

    def f(x):
        o = collections.OrderedDict()
        o.update(d)
        return (x + 1, collections.OrderedDict(d), o, dict(d), {1, *[2, 3], (4, 5)})

    return calls(jit(f))
