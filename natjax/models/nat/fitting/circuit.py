"""A NAT's tree as array data, so that one compiled program serves every tree of a padded size.

Gates have two inputs here. Nodes are the leaves, of which the leak is 0, and then the gates, numbered
so that each comes after its inputs. A node's value is its tail P(level > cut), or -1 if it is inactive.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from natjax.arrays import AnyArray

ABSENT = -1
INACTIVE = -1.0


class Circuit(NamedTuple):
    above: Int[AnyArray, " nodes"]
    """The gate that each node feeds: `gates` for the root, and ABSENT for a node that is not in the tree."""
    direct: Bool[AnyArray, " leaves"]
    """Each gate's kind. There is room for as many gates as leaves."""
    gates: Int[AnyArray, ""]


class Wiring(NamedTuple):
    """A circuit with what every pass over the rows would otherwise derive again."""

    circuit: Circuit
    inputs: Int[Array, "leaves 2"]
    sibling: Int[Array, " nodes"]


def cut(circuit: Circuit, leaf: Int[Array, ""]) -> Circuit:
    """The circuit without a leaf, whose sibling takes the place of their gate."""
    above, direct, gates = circuit
    room, gate = len(direct), jnp.where(above[leaf] == ABSENT, len(direct), above[leaf])
    node = np.arange(2 * room, dtype=np.int32)
    above = jnp.where(node == leaf, ABSENT, jnp.where(above == gate, above[room + gate], above))
    above = jnp.where(node >= room + gate, jnp.append(above[1:], ABSENT), above)
    direct = jnp.where(node[:room] >= gate, jnp.roll(direct, -1), direct)
    return Circuit(above - (above > gate), direct, gates - (gate < room))


def graft(circuit: Circuit, leaf: Int[Array, ""], beside: Int[Array, ""], kind: Bool[Array, ""]) -> Circuit:
    """The circuit with a new gate, direct if `kind`, that joins `leaf` to the node `beside`."""
    above, direct, gates = circuit
    room, gate = len(direct), above[beside]
    node = np.arange(2 * room, dtype=np.int32)
    above = jnp.where((node == leaf) | (node == beside), gate, above + (above >= gate))
    above = jnp.where(node > room + gate, jnp.roll(above, 1), jnp.where(node == room + gate, gate + 1, above))
    direct = jnp.where(node[:room] > gate, jnp.roll(direct, 1), jnp.where(node[:room] == gate, kind, direct))
    return Circuit(above, direct, gates + 1)


def wire(circuit: Circuit) -> Wiring:
    room = len(circuit.direct)
    node = np.arange(2 * room, dtype=np.int32)
    feeds = circuit.above == node[:room, None]
    inputs = jnp.stack([jnp.where(feeds, node, 2 * room - 1).min(axis=1), (feeds * node).max(axis=1)], axis=1)
    return Wiring(circuit, inputs, _rows(inputs, circuit.above).sum(axis=1, dtype=node.dtype) - node)


def kinds(circuit: Circuit) -> tuple[Int[Array, " nodes"], Int[Array, " nodes"]]:
    """Each node's kind, and that of the gate it feeds: 1 for direct, 0 for dual, and -1 for no gate."""
    room = len(circuit.direct)
    gate = jnp.where(np.arange(room) < circuit.gates, circuit.direct.astype(jnp.int32), -1)
    return jnp.pad(gate, (room, 0), constant_values=-1), _rows(gate, circuit.above)


def forward(wiring: Wiring, leaves: Float[Array, "leaves cuts rows"], unrolled: bool = False) -> Array:
    """The value of every node. `unrolled` visits the padding too, so that `grad` can go through it."""
    room, direct = len(leaves), wiring.circuit.direct

    def join(gate: Array, values: Array) -> Array:
        left, right = _rows(values, wiring.inputs[gate])
        both = jnp.where(direct[gate], left * right, left + right - left * right)
        value = jnp.where(left < 0, right, jnp.where(right < 0, left, both))
        return jax.lax.dynamic_update_index_in_dim(values, value, room + gate, 0)

    values = jnp.pad(leaves, ((0, room), (0, 0), (0, 0)))
    return jax.lax.fori_loop(0, room if unrolled else wiring.circuit.gates, join, values)


def output(wiring: Wiring, values: Float[Array, "nodes cuts rows"]) -> Float[Array, "cuts rows"]:
    """The root's tail, which is 0 where no cause is active."""
    return jnp.maximum(values[wiring.inputs[wiring.circuit.gates, 0]], 0)


def backward(wiring: Wiring, values: Float[Array, "nodes cuts rows"], nodes: Int[AnyArray, " n"]) -> tuple:
    """(offset, slope) for each of `nodes`: active with tail t, it would give offset + slope * t."""
    (above, direct, gates), room = wiring.circuit, len(wiring.inputs)

    def descend(lines: tuple[Array, Array], node: Array) -> tuple[Array, Array]:
        gate = above[node]
        offset, slope = (_rows(part, gate) for part in lines)
        other = jnp.where((gate == gates)[..., None, None], INACTIVE, _rows(values, wiring.sibling[node]))
        is_direct = direct[gate][..., None, None]
        offset += jnp.where(is_direct | (other < 0), 0, slope * other)
        return offset, slope * jnp.where(other < 0, 1, jnp.where(is_direct, other, 1 - other))

    def step(done: Array, lines: tuple[Array, Array]) -> tuple:
        gate = gates - 1 - done
        pairs = zip(lines, descend(lines, room + gate), strict=True)
        return tuple(jax.lax.dynamic_update_index_in_dim(part, new, gate, 0) for part, new in pairs)

    lines = jnp.zeros_like(values[:room]), jnp.ones_like(values[:room])
    return descend(jax.lax.fori_loop(0, gates, step, lines), nodes)


def _rows(array: Array, index: Array) -> Array:
    return jnp.take(array, index, axis=0, mode="clip")
