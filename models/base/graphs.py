"""Small onnxruntime graphs, written a node at a time."""

from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

FUSED = "com.microsoft"  # The domain of onnxruntime's fused operators.
UNSIGNED_ZERO = np.uint8(128)
UNSATURATED_LEVELS = 64  # Two products of 255 and this fit in 16 bits.


class Graph:
    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._constants: list[TensorProto] = []
        self._nodes: list[NodeProto] = []

    def input(self, name: str, dtype: type | str, shape: list[int | str]) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def node(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        """The name of the node's output. An input is a name, a constant, or "" to leave it out."""
        output = f"{operator}{len(self._nodes)}"
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def session(self, output: str) -> onnxruntime.InferenceSession:
        """It computes on the caller's thread, and any number of threads may call it at once."""
        outputs = [helper.make_empty_tensor_value_info(output)]
        graph = helper.make_graph(self._nodes, "graph", self._inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(FUSED, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # Shapes change with each call.
        # Left to itself it fuses Add and LayerNormalization into an operator five times slower than the two.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def unsigned(levels: np.ndarray) -> np.ndarray:
    """int8 as the left side of an integer product, whose zero point is UNSIGNED_ZERO."""
    return levels.view(np.uint8) ^ UNSIGNED_ZERO


def right_side(levels: np.ndarray, largest: int = 127) -> tuple[np.ndarray, np.generic]:
    """int8 and its zero point, in the quickest form that this processor multiplies exactly."""
    exact = largest <= UNSATURATED_LEVELS or signed_products_are_exact()
    return (levels, np.int8(0)) if exact else (unsigned(levels), UNSIGNED_ZERO)


@cache
def signed_products_are_exact() -> bool:
    """x86 without VNNI adds uint8 x int8 products in 16 bits, which saturate."""
    left, right = np.full((16, 64), 255, dtype=np.uint8), np.full((64, 16), 127, dtype=np.int8)
    graph = Graph()
    product = graph.node("MatMulInteger", graph.input("left", np.uint8, [16, 64]), right)
    return bool((graph.session(product).run(None, {"left": left})[0] == 255 * 127 * 64).all())
