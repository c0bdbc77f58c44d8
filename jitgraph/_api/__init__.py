"""How a public name is declared: once, where it is defined.

    api = Section("Elementwise", "jitgraph")

    @api(method=True, in_place=True)
    def sqrt(x: AsInexact) -> Tensor: ...

That converts and checks `x`, accepts Paddle's common keywords, and makes `jitgraph.sqrt`, `Tensor.sqrt` and their
in-place forms. `scripts/generate_api.py` writes the type stubs and the reference from the same declarations.
"""

from jitgraph._api.declarations import Section, export

__all__ = ["Section", "export"]
