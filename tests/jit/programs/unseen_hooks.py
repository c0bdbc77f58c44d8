"""The user's hooks, and the state, that Python or a library would reach without the tracer."""

import abc
import copy
import copyreg
import dataclasses
import enum
import functools
import heapq
import inspect
import itertools
import json
import math
import operator
import types
import typing

from jit.cases import case
from jit.programs.builtin_reads import calls

import jitgraph as paddle
from jitgraph import nn


@case
def copy_of_an_object_interned_by_keyword(jit):
    class Unit:
        known = {}

        def __new__(cls, *, name):
            if name not in cls.known:
                cls.known[name] = super().__new__(cls)
                cls.known[name].name = name
            return cls.known[name]

        def __getnewargs_ex__(self):
            return (), {"name": self.name}

    metre = Unit(name="m")

    def f(x):
        return x * 2 if copy.deepcopy(metre) is metre else x

    return calls(jit(f))


@case
def hash_of_a_config_that_holds_a_layer(jit):
    @dataclasses.dataclass(unsafe_hash=True)
    class Config:
        act: object

    acts = [nn.ReLU(), nn.ReLU()]
    cfg = Config(acts[0])
    first = hash(cfg)

    def f(x):
        return x * 2 if hash(cfg) == first else x

    return calls(jit(f), lambda i: setattr(cfg, "act", acts[i % 2]))


@case(refused=True)
def deep_copy_of_a_tree_with_parents(jit):
    class Node:
        def __init__(self, gain, parent=None):
            self.gain, self.parent, self.children = gain, parent, []

    root = Node(1.0)
    root.children.append(Node(2.0, root))

    def f(x):
        twin = copy.deepcopy(root)
        twin.gain += 1
        return x * twin.children[0].parent.gain

    return calls(jit(f), lambda i: setattr(root, "gain", float(i)))


@case
def metaclass_checks_what_is_set(jit):
    class Clamped(type):
        def __setattr__(cls, name, value):
            super().__setattr__(name, min(value, 2.0))

    class Settings(metaclass=Clamped):
        gain = 1.0

    def f(x):
        Settings.gain = 5.0
        return x * Settings.gain

    return calls(jit(f)), Settings.gain


@case
def config_module_keeps_its_settings_in_a_dict(jit):
    store = {"gain": 1.0}

    class ConfigModule(types.ModuleType):
        def __getattr__(self, name):
            if name not in store:
                raise AttributeError(name)
            return store[name]

        def __setattr__(self, name, value):
            store[name] = value

    config = ConfigModule("config")

    def f(x):
        old = config.gain
        config.gain = 7.0
        y = x * store["gain"]
        config.gain = old
        return y * config.gain

    return calls(jit(f), lambda i: store.update(gain=float(i))), dict(store)


@case
def abstract_class_with_its_own_instance_check(jit):
    class Meta(abc.ABCMeta):
        def __instancecheck__(cls, value):
            return getattr(value, "trainable", False)

    class Trainable(metaclass=Meta):
        pass

    part = types.SimpleNamespace(trainable=True)

    def f(x):
        return x * 2 if isinstance(part, Trainable) else x

    return calls(jit(f), lambda i: setattr(part, "trainable", i % 2 == 1))


@case
def subclass_check_reads_a_registry(jit):
    fused = set()

    class Meta(type):
        def __subclasscheck__(cls, other):
            return other.__name__ in fused

    class Fusable(metaclass=Meta):
        pass

    def f(x):
        return x * 2 if issubclass(nn.ReLU, Fusable) else x

    return calls(jit(f), lambda i: fused.add("ReLU"))


@case
def subclass_of_several_abstract_classes(jit):
    class Sparse(abc.ABC):  # noqa: B024
        pass

    class Table:
        pass

    def f(x):
        return x * 2 if issubclass(Table, (Sparse, dict)) else x

    return calls(jit(f), lambda i: Sparse.register(Table))


@case
def copy_of_a_partial_is_changed(jit):
    def scaled(x, gain):
        return x * gain

    base = functools.partial(scaled, gain=2.0)

    def f(x):
        twin = copy.copy(base)
        twin.label = "twin"
        return twin(x)

    return calls(jit(f)), hasattr(base, "label")


@case(refused=True)
def copy_registered_with_copyreg(jit):
    class Cache:
        def __init__(self, hits=0):
            self.hits = hits

    copyreg.pickle(Cache, lambda cache: (Cache, ()))
    cache = Cache(3)

    def f(x):
        return x + copy.deepcopy(cache).hits

    return calls(jit(f))


@case
def named_tuple_with_its_own_deep_copy(jit):
    class Shared(typing.NamedTuple):
        table: dict

        def __deepcopy__(self, memo):
            return self

    shared = Shared({"n": 0.0})

    def f(x):
        copy.deepcopy(shared).table["n"] = 1.0
        return x + shared.table["n"]

    return calls(jit(f))


@case
def copy_of_a_string_with_attributes(jit):
    class Name(str):
        pass

    name = Name("w")
    name.gain = 1.0

    def f(x):
        twin = copy.copy(name)
        twin.gain = 9.0
        return x * name.gain

    return calls(jit(f))


@case
def annotations_of_an_inner_function(jit):
    def inject(fn, x):
        wanted = [p.annotation for p in inspect.signature(fn).parameters.values()]
        return fn(*[2.0 if kind is float else x for kind in wanted])

    def f(x):
        def term(value: paddle.Tensor, gain: float):
            return value * gain

        return inject(term, x)

    return calls(jit(f))


@case
def key_hashes_by_a_class_setting(jit):
    class Name:
        fold = False

        def __init__(self, text):
            self.text = text

        def key(self):
            return self.text.lower() if Name.fold else self.text

        def __hash__(self):
            return hash(self.key())

        def __eq__(self, other):
            return self.key() == other.key()

    def f(x):
        return x * len({Name("a"), Name("A")})

    return calls(jit(f), lambda i: setattr(Name, "fold", i % 2 == 0))


@case
def template_reads_an_enum_attribute(jit):
    class Split(enum.Enum):
        TRAIN = 1

    Split.TRAIN.tag = "t1"

    def f(x):
        return {"{0.tag}/loss".format(Split.TRAIN): x * 2}  # noqa: UP030, UP032

    return calls(jit(f), lambda i: setattr(Split.TRAIN, "tag", f"t{i}"))


@case
def template_reads_a_class_setting(jit):
    class Config:
        run = "r1"

    def f(x):
        return {"{cfg.run}/loss".format(cfg=Config): x * 2}  # noqa: UP032

    return calls(jit(f), lambda i: setattr(Config, "run", f"r{i}"))


@case
def template_reads_a_module_setting(jit):
    config = types.ModuleType("config")
    config.run = "r1"

    def f(x):
        return {"{0.run}/loss".format(config): x * 2}  # noqa: UP030, UP032

    return calls(jit(f), lambda i: setattr(config, "run", f"r{i}"))


@case
def format_map_with_missing(jit):
    fallback = ["a"]

    class Safe(dict):
        def __missing__(self, key):
            return fallback[0]

    def f(x):
        return {"{split}/{name}".format_map(Safe(name="loss")): x * 2}

    return calls(jit(f), lambda i: fallback.__setitem__(0, f"s{i}"))


@case
def json_of_a_dict_subclass(jit):
    hidden = {"seed"}

    class Public(dict):
        def items(self):
            return [(k, v) for k, v in super().items() if k not in hidden]

    cfg = Public(seed=1, lr=2)

    def f(x):
        return x * len(json.dumps(cfg))

    return calls(jit(f), lambda i: hidden.clear())


@case
def fsum_reads_a_scaled_list(jit):
    class Scaled(list):
        gain = 1.0

        def __iter__(self):
            return (v * self.gain for v in super().__iter__())

    ws = Scaled([1.0, 2.0])

    def f(x):
        return x * math.fsum(ws)

    return calls(jit(f), lambda i: setattr(ws, "gain", float(i)))


@case(refused=True)
def descriptor_in_a_local_class(jit):
    names = []

    class Field:
        def __set_name__(self, owner, name):
            names.append(name)

    def f(x):
        class Row:
            loss = Field()

        return x * 2

    return calls(jit(f)), names


@case
def replace_with_an_init_var(jit):
    @dataclasses.dataclass
    class Config:
        lr: float
        scale: dataclasses.InitVar[float] = 2.0

        def __post_init__(self, scale):
            self.total = self.lr * scale

    cfg = Config(1.0, 3.0)

    def f(x):
        return x * dataclasses.replace(cfg, lr=2.0).total

    return calls(jit(f), lambda i: setattr(cfg, "scale", float(i)))


@case
def sorted_by_an_empty_callable_table(jit):
    class Priority(dict):
        def __call__(self, name):
            return self.get(name, -len(name))

    priority = Priority()

    def f(x):
        return x * len(sorted(["a", "bb", "ccc"], key=priority)[0])

    return calls(jit(f), lambda i: priority.update(bb=-9))


@case
def largest_by_a_partial(jit):
    scores = {"a": 2.5, "bb": 1.0}

    def score(table, name):
        return table[name]

    def f(x):
        return x * len(heapq.nlargest(1, ["a", "bb"], key=functools.partial(score, scores))[0])

    return calls(jit(f), lambda i: scores.update(bb=float(i)))


@case
def largest_by_an_outside_getter(jit):
    class Small:
        cost = 2.5

    class Large:
        cost = 1.0

    by_cost = operator.attrgetter("cost")

    def f(x):
        return x * 2 if heapq.nlargest(1, [Small, Large], key=by_cost)[0] is Large else x

    return calls(jit(f), lambda i: setattr(Large, "cost", float(i)))


@case
def starmap_calls_a_cached_function(jit):
    cfg = types.SimpleNamespace(gain=1.0)

    @functools.cache
    def weight(i):
        return i * cfg.gain

    def f(x):
        return x * sum(itertools.starmap(weight, [(1,), (2,)]))

    def change(i):
        cfg.gain = float(i)
        weight.cache_clear()

    return calls(jit(f), change)


@case
def starmap_builds_objects(jit):
    class Term:
        gain = 1.0

        def __init__(self, a, b):
            self.weight = (a + b) * Term.gain

    def f(x):
        return sum(x * t.weight for t in itertools.starmap(Term, [(1, 2), (3, 4)]))

    return calls(jit(f), lambda i: setattr(Term, "gain", float(i)))


@case
def dict_union_with_a_subclass(jit):
    class Lazy(dict):
        def __iter__(self):
            return super().__iter__()

        def __getitem__(self, key):
            return super().__getitem__(key)()

    cfg = types.SimpleNamespace(gain=1.0)
    lazy = Lazy(gain=lambda: cfg.gain)

    def f(x):
        gain = ({"gain": 0.0} | lazy)["gain"]
        return x if callable(gain) else x * gain

    return calls(jit(f), lambda i: setattr(cfg, "gain", float(i)))


@case
def dict_subclass_compared(jit):
    class Folded(dict):
        def __getitem__(self, key):
            return abs(super().__getitem__(key))

    a, b = {"k": 1}, Folded(k=-1)

    def f(x):
        return x * 2 if a == b else x

    return calls(jit(f), lambda i: b.update(k=1))


@case
def list_subclass_with_a_filtered_view(jit):
    class Active(list):
        def __iter__(self):
            return (v for v in super().__iter__() if v > 0)

    ws = Active([1.0, -1.0])

    def f(x):
        return x * (-1.0 in ws) + ws.count(-1.0) + next(reversed(ws))

    return calls(jit(f), lambda i: ws.append(-float(i)))


@case
def exception_with_its_own_fields(jit):
    cfg = types.SimpleNamespace(limit=1)

    class TooBig(Exception):
        def __str__(self):
            return f"over {cfg.limit}"

    def f(x):
        try:
            raise TooBig()
        except TooBig as e:
            return x * 2, "skipped: %s" % e, f"{e}"  # noqa: UP031

    return calls(jit(f), lambda i: setattr(cfg, "limit", i))
