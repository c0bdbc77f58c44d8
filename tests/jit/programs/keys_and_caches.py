"""Keys, caches and texts: what a dict, `lru_cache` or a format works out of the tracer's sight."""

import dataclasses
import enum
import functools
import heapq
import io
import json
import re
import typing

import numpy as np
from jit.cases import case
from jit.programs.builtin_reads import calls

import jitgraph as paddle
from jitgraph import nn


@case
def key_equality_reads_a_tolerance(jit):
    class Rate:
        tolerance = 0.01

        def __init__(self, value):
            self.value = value

        def __hash__(self):
            return 0

        def __eq__(self, other):
            return abs(self.value - other.value) < Rate.tolerance

    def f(x):
        return x * len({Rate(0.1), Rate(0.2), Rate(0.9)})

    return calls(jit(f), lambda i: setattr(Rate, "tolerance", 0.3 * i))


@case
def key_equality_reads_aliases(jit):
    aliases = {}

    class Op:
        def __init__(self, name, arity):
            self.name, self.arity = name, arity

        def __hash__(self):
            return hash(self.arity)

        def __eq__(self, other):
            return aliases.get(self.name, self.name) == aliases.get(other.name, other.name)

    def f(x):
        return x * {Op("add", 2): 3.0}.get(Op("plus", 2), 1.0)

    return calls(jit(f), lambda i: aliases.update(plus="add" if i % 2 else "mul"))


@case(refused=True)
def key_hash_that_cannot_be_traced(jit):
    class Name:
        fold = False

        def __init__(self, text):
            self.text = text

        def __hash__(self):
            names = sorted(name for name in dir(self) if name == "text")
            return hash(tuple(getattr(self, name).lower() if Name.fold else getattr(self, name) for name in names))

        def __eq__(self, other):
            return self.text.lower() == other.text.lower()

    def f(x):
        return x * len({Name("a"), Name("A")})

    return calls(jit(f), lambda i: setattr(Name, "fold", i % 2 == 0))


@case
def json_encoder_reads_a_setting(jit):
    class Encoder(json.JSONEncoder):
        digits = 1

        def default(self, o):
            return round(o.real, Encoder.digits)

    def f(x):
        return x + 1, json.dumps({"gain": 1.23456 + 0j}, cls=Encoder)

    return calls(jit(f), lambda i: setattr(Encoder, "digits", i))


@case
def json_decoder_reads_a_setting(jit):
    scale = [1.0]

    class Decoder(json.JSONDecoder):
        def decode(self, s):
            return super().decode(s) * scale[0]

    def f(x):
        return x * json.loads("2.0", cls=Decoder)

    return calls(jit(f), lambda i: scale.__setitem__(0, float(i)))


@case
def json_hook_is_a_class(jit):
    class Config:
        scale = 1.0

        def __init__(self, entries):
            self.gain = entries["gain"] * Config.scale

    def f(x):
        return x * json.loads('{"gain": 2}', object_hook=Config).gain

    return calls(jit(f), lambda i: setattr(Config, "scale", float(i)))


@case
def cached_list_under_a_run_time_key(jit):
    @functools.lru_cache
    def history(bucket):
        return []

    def f(x):
        seen = history(int(x.sum() > 0))
        seen.append(1.0)
        return x * len(seen)

    return calls(jit(f))


@case
def cached_list_under_a_new_config(jit):
    @dataclasses.dataclass(frozen=True)
    class Config:
        size: int

    @functools.lru_cache
    def history(config):
        return []

    def f(x):
        seen = history(Config(3))
        seen.append(1.0)
        return x * len(seen)

    return calls(jit(f))


@case
def cached_draw_under_a_new_config(jit):
    paddle.seed(0)

    @dataclasses.dataclass(frozen=True)
    class Config:
        size: int

    @functools.lru_cache
    def projection(config):
        return paddle.randn([config.size])

    def f(x):
        return x * projection(Config(3))

    return calls(jit(f))


@case
def cached_layer_under_a_new_config(jit):
    paddle.seed(0)

    @dataclasses.dataclass(frozen=True)
    class Config:
        size: int

    @functools.cache
    def head(config):
        return nn.Linear(config.size, 2)

    def f(x):
        return head(Config(3))(x).detach()

    return calls(jit(f))


@case(refused=True)
def cached_buffer_under_a_run_time_key(jit):
    @functools.cache
    def total(bucket):
        return paddle.zeros([3])

    def f(x):
        buffer = total(int(x.sum() > 0))
        buffer.add_(x)
        return buffer * 1

    return calls(jit(f))


@case
def cached_value_is_stale_under_a_new_config(jit):
    @dataclasses.dataclass(frozen=True)
    class Config:
        size: int

    base = [2.0]

    @functools.cache
    def gain(config):
        return base[0] * config.size

    def f(x):
        return x * gain(Config(3))

    return calls(jit(f), lambda i: base.__setitem__(0, float(i)))


@case
def cached_value_is_stale_under_a_run_time_key(jit):
    base = [2.0]

    @functools.cache
    def gain(bucket):
        return base[0] * bucket

    def f(x):
        return x * gain(int(x.sum() > 0))

    return calls(jit(f), lambda i: base.__setitem__(0, float(i)))


@case
def automatic_name_beside_a_tensor(jit):
    def f(x):
        act = nn.ReLU()
        return f"{act.full_name()}: {float(act(x).sum()):.1f}"

    first = int(nn.ReLU().full_name().rpartition("_")[2])
    return [re.sub(r"_(\d+)", lambda m: str(int(m[1]) - first), text) for text in calls(jit(f))]


@case(refused=True)
def automatic_name_beside_a_tensor_is_written(jit):
    out = io.StringIO()

    def f(x):
        act = nn.ReLU()
        print(f"{act.full_name()}: {float(act(x).sum()):.1f}", file=out)
        return x

    first = int(nn.ReLU().full_name().rpartition("_")[2])
    calls(jit(f))
    return re.sub(r"_(\d+)", lambda m: str(int(m[1]) - first), out.getvalue())


@case(refused=True)
def automatic_name_in_a_printed_list(jit):
    out = io.StringIO()

    def f(x):
        print([nn.ReLU().full_name()], file=out)
        return x

    first = int(nn.ReLU().full_name().rpartition("_")[2])
    calls(jit(f))
    return re.sub(r"_(\d+)", lambda m: str(int(m[1]) - first), out.getvalue())


@case
def float_subclass_with_its_own_text(jit):
    class Percent(float):
        digits = 1

        def __repr__(self):
            return f"{float(self) * 100:.{Percent.digits}f}%"

    share = Percent(0.12345)

    def f(x):
        return x + 1, f"{[share]}", "%r" % share  # noqa: UP031

    return calls(jit(f), lambda i: setattr(Percent, "digits", i))


@case
def enum_with_its_own_format(jit):
    prefix = ["a"]

    class Split(enum.Enum):
        TRAIN = 1

        def __format__(self, spec):
            return prefix[0] + self.name

    def f(x):
        return x + 1, f"{Split.TRAIN}/loss"

    return calls(jit(f), lambda i: prefix.__setitem__(0, str(i)))


@case
def string_key_ignores_case(jit):
    class Key(str):
        fold = False

        def __hash__(self):
            return hash(self.lower())

        def __eq__(self, other):
            return self.lower() == other.lower() if Key.fold else str(self) == str(other)

    a, b = Key("a"), Key("A")

    def f(x):
        return x * len({a, b})

    return calls(jit(f), lambda i: setattr(Key, "fold", i % 2 == 0))


@case
def heap_of_ranked_tuples(jit):
    sign = [1]

    class Beam(typing.NamedTuple):
        score: float

        def __lt__(self, other):
            return sign[0] * self.score < sign[0] * other.score

    def f(x):
        heap = []
        for score in (2.0, 1.0, 3.0):
            heapq.heappush(heap, Beam(score))
        return x * heap[0].score

    return calls(jit(f), lambda i: sign.__setitem__(0, -sign[0]))


@case
def bisect_of_ranked_enums(jit):
    rank = {"LOW": 0, "HIGH": 1}

    class Level(enum.Enum):
        LOW = 1
        HIGH = 2

        def __lt__(self, other):
            return rank[self.name] < rank[other.name]

    def f(x):
        return x * heapq.nsmallest(1, [Level.LOW, Level.HIGH])[0].value

    return calls(jit(f), lambda i: rank.update(LOW=2 - rank["LOW"]))


@case
def piecewise_reads_a_setting(jit):
    gain = [1.0]

    def scale(v, k):
        return v * k * gain[0]

    def f(x):
        t = np.arange(3.0)
        return x * paddle.to_tensor(
            np.piecewise(t, [t < 1, t >= 1], [0.0, functools.partial(scale, k=2)]), dtype="float32"
        )

    return calls(jit(f), lambda i: gain.__setitem__(0, float(i)))


@case(refused=True)
def cached_method_of_a_new_object(jit):
    class Window:
        def __init__(self, n):
            self.n = n

        @functools.lru_cache  # noqa: B019
        def weights(self):
            return [1.0 / self.n] * self.n

    def f(x):
        w = Window(3)
        w.weights().append(0.0)
        return x * len(w.weights())

    return calls(jit(f))


@case
def cached_tensor_is_stale_under_a_run_time_key(jit):
    base = [2.0]

    @functools.cache
    def gain(bucket):
        return paddle.ones([3]) * base[0] * bucket

    def f(x):
        return x * gain(int(x.sum() > 0))

    return calls(jit(f), lambda i: base.__setitem__(0, float(i)))


@case
def name_in_assert_and_branch(jit):
    def f(x):
        a = nn.ReLU()
        assert x.sum() > 0, f"{a.full_name()} got {x}"
        text = f"{a.full_name()} {x.sum().item()}" if x.sum() > 6 else f"{a.full_name()}: {x.max().item()}"
        return text

    first = int(nn.ReLU().full_name().rpartition("_")[2])
    return [re.sub(r"_(\d+)", lambda m: str(int(m[1]) - first), text) for text in calls(jit(f))]


@case
def cached_pair_is_stale_by_way_of_a_helper(jit):
    base = [2.0]

    def scale():
        return base[0]

    @functools.cache
    def bounds(bucket):
        return -scale() * bucket, scale() + bucket

    def f(x):
        low, high = bounds(int(x.sum() > 0))
        return x * low + high

    return calls(jit(f), lambda i: base.__setitem__(0, float(i)))


@case
def cached_text_is_stale_under_a_run_time_key(jit):
    class Labels:
        prefix = "a"

    @functools.cache
    def label(bucket):
        return f"{Labels.prefix}{bucket}"

    def f(x):
        return x + 1, label(int(x.sum() > 0))

    return calls(jit(f), lambda i: setattr(Labels, "prefix", "b" * i))


@case(refused=True)
def cached_tensor_keeps_an_old_graph(jit):
    weight = paddle.ones([3]).requires_grad_()

    @functools.cache
    def gain(bucket):
        return weight * bucket

    def f(x):
        return x * gain(int(x.sum() > 0))

    return calls(jit(f), lambda i: weight.set_value(np.full(3, i, "float32")))


@case(refused=True)
def key_counts_its_comparisons(jit):
    compared = []

    class Key:
        def __hash__(self):
            return 0

        def __eq__(self, other):
            compared.append(1)
            return False

    def f(x):
        return x * len({Key(), Key(), Key()})

    return calls(jit(f)), len(compared)
